#include "engines/records.h"

#include "formats/fields.h"

namespace opdiff {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LlamaJob, model, device, prompt, random_tokens, is_default_prompt, seed,
                                   decode_steps, flash_attention, key_cache_type, value_cache_type, batch, micro_batch,
                                   threads, gpu_layers, known_ops, avoided)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Filter, steps, ops, names)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReplayJob, path, device, as_graphs, filter, known_ops, avoided)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProgramJob, step, is_wanted, known_ops)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trial, begin, end, cuts, fill, threads, watches_strays, returns_all)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finished, incomplete)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GraphBegins, step, identities)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Devices, list, library)

namespace records {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Placed, type, shape, strides, file, offset, home)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reply, next_token)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Refusal, message)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Loaded, files, info)

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PlacedView, op, result, source, built_at)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OpBegins, op, variant, name, backend, identity, params, inputs, output_before,
                                   unreadable, group, source, views, later_reads, built_at)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OpEnds, output, cpu_result_follows, stray)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Mount, device, ops, used_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Mounted, backend, refusals)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrialDone, inputs, outputs, stray)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Order, indices)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Logits, values)

// Text in CBOR must be UTF-8.
void to_json(nlohmann::json& json, const Parcel& parcel) {
  json = nlohmann::json::binary({parcel.bytes.begin(), parcel.bytes.end()});
}
void from_json(const nlohmann::json& json, Parcel& parcel) { parcel.bytes.assign_range(json.get_binary()); }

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

bool ends_request(const Record& record) {
  return std::holds_alternative<Finished>(record) || std::holds_alternative<Mounted>(record) ||
         std::holds_alternative<TrialDone>(record) || std::holds_alternative<Order>(record);
}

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
