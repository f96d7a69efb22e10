// Turns ops and tensors into records, and back.
#include "engines/records.h"

namespace opdiff::records {

Placed layout_of(const Tensor& tensor, const Home& home) {
  if (!tensor) return {};
  return {std::string(tensor.type->name), tensor.shape, tensor.strides, Placed::nowhere, 0, home};
}

Tensor tensor_in(const Mapping& memory, const Placed& placed) {
  Tensor tensor{find_type(placed.type), placed.shape, placed.strides};
  if (!tensor) return {};
  if (placed.file != Placed::nowhere) tensor.data = memory.range(placed.offset, tensor.byte_span()).data();
  return tensor;
}

OpBegins to_record(const Op& op, const std::function<Placed(const Tensor&, const Home&)>& place) {
  OpBegins record{.op = op.op,
                  .variant = op.variant,
                  .name = op.name,
                  .backend = op.backend,
                  .params = op.params,
                  .output_before = layout_of(op.output, op.output_home),
                  .group = op.group,
                  .source = op.source,
                  .built_at = op.built_at};
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (!op.inputs[i]) continue;
    record.inputs.resize(i);
    record.inputs.push_back(place(op.inputs[i], op.input_homes[i]));
  }
  const auto layout = [](const Part& part) { return layout_of(part.layout, part.home); };
  for (const View& view : op.views)
    record.views.push_back({view.op, layout(view.result), layout(view.source), view.built_at});
  for (const Part& read : op.later_reads) record.later_reads.push_back(layout(read));
  return record;
}

Op from_record(OpBegins record, const std::function<Tensor(const Placed&)>& locate) {
  Op op{.op = std::move(record.op),
        .variant = std::move(record.variant),
        .name = std::move(record.name),
        .backend = std::move(record.backend),
        .params = record.params,
        .output = locate(record.output_before),
        .output_home = record.output_before.home,
        .group = std::move(record.group),
        .source = std::move(record.source),
        .built_at = record.built_at};
  for (size_t i = 0; i < record.inputs.size(); ++i) {
    op.inputs.at(i) = locate(record.inputs[i]);
    op.input_homes.at(i) = record.inputs[i].home;
  }
  const auto part = [&](const Placed& placed) { return Part{locate(placed), placed.home}; };
  for (const PlacedView& view : record.views)
    op.views.push_back({view.op, part(view.result), part(view.source), view.built_at});
  for (const Placed& read : record.later_reads) op.later_reads.push_back(part(read));
  return op;
}

}  // namespace opdiff::records
