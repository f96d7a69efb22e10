#include "diagnose/onnx/symptoms.h"

#include <utility>

#include "diagnose/onnx/groups.h"
#include "diagnose/symptoms.h"

namespace opdiff::onnx {

Finding describe_node_fault(const Op& op, const NodeJudgement& judgement) {
  if (judgement.misfits.count == 0 && !judgement.excess) {
    Finding finding = finding_at(op, judgement.is_wrong_shape ? FaultKind::wrong_shape : FaultKind::wrong_value);
    finding.look = judgement.reason;
    return finding;
  }
  Op with_that_output = op;
  with_that_output.output = judgement.value.view();
  Finding finding = describe_fault(with_that_output, judgement);
  WorstElement& worst = *finding.worst;
  worst.index = judgement.value.shape;
  int64_t flat = (judgement.excess ? judgement.excess->worst : judgement.misfits.worst).flat;
  for (auto axis = worst.index.rbegin(); axis != worst.index.rend(); ++axis) {
    const int64_t extent = std::exchange(*axis, flat % *axis);
    flat /= extent;
  }
  worst.actual_digits = judgement.worst_actual;
  worst.expected_digits = judgement.worst_expected;
  if (judgement.is_lost_accuracy) finding.kind = FaultKind::lost_accuracy;
  if (!judgement.reason.empty()) finding.look += (finding.look.empty() ? "" : "; ") + judgement.reason;
  if (judgement.output > 0 && op.call)
    finding.where = "in output " + std::to_string(judgement.output) + ", " + finding.where;
  return finding;
}

void attach(Finding& finding, const Piece& piece, std::span<const Call> alone) {
  finding.piece = std::make_shared<const Piece>(piece);
  for (const Call& call : alone) finding.evidence.ops.push_back(op_of(call, finding.backend));
}

Finding describe_piece_fault(const Piece& piece, std::span<const Call> alone, const PieceFault& fault,
                             const std::string& backend) {
  std::vector<Op> ops;
  for (const Call& call : alone) {
    if (call.node.op != "Constant" && !call.node.name.starts_with(reader_name)) ops.push_back(op_of(call, backend));
  }
  const Node& last = piece.graph().nodes.back();
  if (ops.empty())
    ops.push_back({.op = last.op,
                   .name = last.label(),
                   .backend = backend,
                   .output = Value::uninitialised(types::f32, {0}).view()});
  Finding finding =
      finding_at(ops, fault.kind == FaultKind::fusion && ops.size() == 1 ? FaultKind::wrong_value : fault.kind);
  finding.look = fault.look;
  if (fault.look.empty()) {
    Op result = ops.back();
    result.call = nullptr;
    const Finding values = describe_node_fault(result, fault.values);
    finding.where =
        "in " + piece.graph().outputs[fault.values.output].name + (values.where.empty() ? "" : ", ") + values.where;
    finding.look = values.look;
    finding.wrong_elements = values.wrong_elements;
    finding.worst = values.worst;
  }
  attach(finding, piece, alone);
  return finding;
}

}  // namespace opdiff::onnx
