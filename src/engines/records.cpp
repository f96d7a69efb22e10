#include "engines/records.h"

#include "formats/fields.h"

namespace opdiff {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LlamaJob, model, device, prompt, random_tokens, is_default_prompt, seed,
                                   decode_steps, flash_attention, key_cache_type, value_cache_type, batch, micro_batch,
                                   threads, gpu_layers, known_ops)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Filter, steps, ops, names)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReplayJob, path, device, as_graphs, filter, known_ops)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProgramJob, step, is_wanted, known_ops)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finished, incomplete)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GraphBegins, step, identities)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Devices, list, library)

namespace records {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Placed, type, shape, strides, file, offset, home)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reply, next_token)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Refusal, message)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Loaded, files, info)

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OpBegins, op, variant, name, backend, identity, params, inputs, output_before,
                                   unreadable, group, source)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OpEnds, output, cpu_result_follows)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Logits, values)

namespace {

template <size_t Index = 0>
Record alternative(size_t index, const nlohmann::json& fields) {
  using Alternative = std::variant_alternative_t<Index, Record>;
  if constexpr (Index + 1 < std::variant_size_v<Record>) {
    if (index != Index) return alternative<Index + 1>(index, fields);
  }
  if constexpr (std::is_empty_v<Alternative>) {
    return Alternative{};
  } else {
    return fields.get<Alternative>();
  }
}

}  // namespace

std::vector<uint8_t> encode(const Record& record) {
  nlohmann::json tagged = nlohmann::json::array({record.index(), nullptr});
  std::visit(
      [&]<typename Alternative>(const Alternative& fields) {
        if constexpr (!std::is_empty_v<Alternative>) tagged[1] = fields;
      },
      record);
  return nlohmann::json::to_cbor(tagged);
}

Record decode(const std::vector<uint8_t>& bytes) {
  const nlohmann::json tagged = nlohmann::json::from_cbor(bytes);
  return alternative(tagged.at(0).get<size_t>(), tagged.at(1));
}

}  // namespace records
}  // namespace opdiff
