#include "diagnose/reproduce/standalone.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "graph/wiring.h"
#include "tensor/bytes.h"

namespace opdiff {
namespace {

constexpr std::string_view helpers = R"(#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "ggml-backend.h"
#include "ggml.h"

static ggml_context* context;
static ggml_tensor* memory;  // All of the device's buffer, as bytes.

// Ops and types go by name, since their numbers change between versions of ggml.
static ggml_tensor* tensor(const char* op, const char* type, std::vector<int64_t> ne, std::vector<size_t> nb, size_t offset,
                           std::vector<ggml_tensor*> src = {}, std::vector<int32_t> params = {}, const char* variant = "") {
  int id = 0;
  while (!ggml_type_name((ggml_type)id) || strcmp(ggml_type_name((ggml_type)id), type) != 0) ++id;
  ggml_tensor* t = ggml_new_tensor(context, (ggml_type)id, 4, ne.data());
  for (id = 0; strcmp(ggml_op_name((ggml_op)id), op) != 0;) ++id;
  t->op = (ggml_op)id;
  for (size_t i = 0; i < 4; ++i) t->nb[i] = nb[i];
  for (size_t i = 0; i < src.size(); ++i) t->src[i] = src[i];
  for (size_t i = 0; i < params.size(); ++i) t->op_params[i] = params[i];
  if (*variant) for (t->op_params[0] = 0; strcmp(ggml_op_desc(t), variant) != 0;) ++t->op_params[0];
  t->buffer = memory->buffer;
  t->data = (char*)memory->data + offset;
  return t;
}

static std::vector<uint8_t> download(const ggml_tensor* t) {
  std::vector<uint8_t> bytes(ggml_nbytes(t));
  ggml_backend_tensor_get(t, bytes.data(), 0, bytes.size());
  return bytes;
}

[[maybe_unused]] static double value_at(const ggml_tensor* t, size_t offset, int place_in_block) {
  const std::vector<uint8_t> bytes = download(t);
  float values[256];
  if (t->type == GGML_TYPE_I32) return *(const int32_t*)&bytes[offset];
  if (t->type == GGML_TYPE_F32) return *(const float*)&bytes[offset];
  ggml_get_type_traits(t->type)->to_float(&bytes[offset], values, ggml_blck_size(t->type));
  return values[place_in_block];
}
)";

constexpr int64_t margin = 4096;

// Whatever a model or a trace calls a thing, it stays text.
std::string literal(std::span<const std::byte> bytes) {
  std::string text = "\"";
  for (int column = 0; const std::byte byte : bytes) {
    if (++column % 28 == 0) text += "\"\n      \"";
    const auto code = static_cast<unsigned char>(byte);
    text += std::isalnum(code) != 0 || code == '_' ? std::string(1, static_cast<char>(code))
                                                   : std::format("\\{:03o}", code);
  }
  return text + "\"";
}

std::string literal(std::string_view text) { return literal(std::as_bytes(std::span(text))); }

// Each recorded buffer's tensors keep their distances.
class Placement {
 public:
  explicit Placement(std::span<const Node> nodes) {
    std::map<int64_t, std::pair<int64_t, int64_t>> spans;
    for (const auto& [layout, home] : nodes | std::views::transform(&Node::part)) {
      auto& [begin, end] = spans.try_emplace(home.buffer, home.address, home.address).first->second;
      begin = std::min(begin, home.address / 256 * 256);
      end = std::max(end, home.address + layout.byte_span());
    }
    for (const auto& [buffer, span] : spans) {
      shifts_[buffer] = size - span.first;
      size += (span.second - span.first) / margin * margin + 2 * margin;
    }
    size += size + (16 << 20);  // Metal keeps scratch space behind some results.
  }

  int64_t offset(const Home& home) const { return home.address + shifts_.at(home.buffer); }
  int64_t size = margin;

 private:
  std::map<int64_t, int64_t> shifts_;
};

std::string declaration(const Node& node, int index, std::span<const Op> ops, const Placement& placement) {
  const Tensor& layout = node.part.layout;
  const Op* op = node.op >= 0 ? &ops[node.op] : nullptr;
  std::string text =
      std::format("  ggml_tensor* t{} = tensor({}, {}, {{{:n}}}, {{{:n}}}, {}", index,
                  literal(op != nullptr                   ? op->op
                          : node.role == Node::Role::view ? node.view_op
                                                          : "NONE"),
                  literal(layout.type->name), layout.shape, layout.strides, placement.offset(node.part.home));
  std::vector<std::string> sources;
  sources.reserve(node.sources.size());
  for (const int source : node.sources) sources.push_back(source < 0 ? "nullptr" : std::format("t{}", source));
  if (node.role != Node::Role::leaf) text += ", {" + joined(sources, ", ") + "}";
  if (op != nullptr) text += std::format(", {{{:n}}}, {}", op->params, literal(op->variant));
  text += ");\n";
  if (node.root >= 0)
    text += std::format("  t{0}->view_src = t{1};\n  t{0}->view_offs = (char*)t{0}->data - (char*)t{1}->data;\n", index,
                        node.root);
  if (op != nullptr)
    text += std::format(
        "  if (!ggml_backend_supports_op(backend, t{})) return puts(\"the device does not support it\"), 2;\n", index);
  return text + std::format("  ggml_build_forward_expand(graph, t{0});\n  all.push_back(t{0});\n", index);
}

// In reverse, so that where inputs overlap, the first op's values are the ones that stay.
std::string uploads(std::span<const Node> nodes, std::span<const Op> ops, uint8_t fill) {
  std::string text;
  for (const Node& node : nodes | std::views::reverse) {
    for (size_t i = 0; node.op >= 0 && i < node.sources.size(); ++i) {
      const Op& op = ops[node.op];
      const auto makes_it = [&](const Op& other) {
        return !other.output_home.is_leaf && other.output_home.storage == op.input_homes[i].storage;
      };
      if (!op.inputs[i] || std::ranges::any_of(ops.first(node.op), makes_it)) continue;
      const bool shares_gaps =
          std::ranges::count(op.input_homes, op.input_homes[i].storage, &Home::storage) > 1 || ops.size() > 1;
      const std::vector<std::byte> filled = with_gaps_poisoned(op.inputs[i], std::byte{fill});
      text += std::format("    ggml_backend_tensor_set(t{},\n      {}, 0, {});\n", node.sources[i],
                          literal(shares_gaps ? std::span(op.inputs[i].data, filled.size()) : filled), filled.size());
    }
  }
  return text;
}

std::string number(double value) {
  return std::isfinite(value) ? std::format("{}", value) : value > 0 ? "INFINITY" : "-INFINITY";
}

// Each sets `is_wrong`.
std::string test(const Finding& fault, int node, std::optional<double> also_right) {
  if (fault.kind == FaultKind::stray_write) {
    return std::format(R"(    const std::vector<uint8_t> after = download(memory);
    const ggml_tensor* t = t{};
    const size_t start = (char*)t->data - (char*)memory->data, row = ggml_row_size(t->type, t->ne[0]);
    if (ggml_is_contiguous(t)) memcpy(&before[start], &after[start], ggml_backend_buffer_get_alloc_size(t->buffer, t));
    for (int64_t r = 0; r < ggml_nrows(t); ++r) {{
      const size_t at = start + r % t->ne[1] * t->nb[1] + r / t->ne[1] % t->ne[2] * t->nb[2] + r / t->ne[1] / t->ne[2] * t->nb[3];
      for (size_t i = 0; i < row; i += ggml_type_size(t->type)) {{
        memcpy(&before[at + i / ggml_type_size(t->type) * t->nb[0]], &after[at + i / ggml_type_size(t->type) * t->nb[0]], ggml_type_size(t->type));
      }}
    }}
    const bool is_wrong = before != after;
    if (is_wrong && !failures) puts("bytes outside the result have changed");
)",
                       node);
  }
  if (!fault.worst) return "    const bool is_wrong = false;  // The fault is that it does not get here.\n";
  const WorstElement& worst = *fault.worst;
  const Tensor& result = fault.evidence.ops[fault.wrong_op].output;
  Dims at{};
  std::ranges::copy(worst.index, at.begin());
  // Another backend may round otherwise, so whatever is nearer to right than to wrong passes.
  const auto near = [&](double right) {
    const double radius = std::isfinite(worst.actual) ? std::abs(worst.actual - right) / 2 : std::abs(right) + 1;
    return std::isfinite(right) ? std::format("fabs(value - ({})) < {}", right, radius) : "value == " + number(right);
  };
  return std::format(R"(    const double value = value_at(t{}, {}, {});
    const bool is_wrong = !({});
    if (is_wrong && !failures) printf("element {} is %.9g, and should be %.9g\n", value, (double){});
)",
                     node, byte_offset(result, at), at[0] % result.type->block,
                     near(worst.expected) + (also_right ? " || " + near(*also_right) : ""), worst.index,
                     number(worst.expected));
}

}  // namespace

std::string standalone_program(const Finding& fault, const std::string& device, std::optional<double> also_right) {
  if (fault.symptom == Symptom::misordered) throw Error("a wrong order has no program of its own");
  const std::vector<Op>& ops = fault.evidence.ops;
  const std::vector<Node> nodes = wire(ops);
  const Placement placement(nodes);
  std::string declarations;
  for (int i = 0; i < std::ssize(nodes); ++i) declarations += declaration(nodes[i], i, ops, placement);
  const auto wrong_node = static_cast<int>(std::ranges::find(nodes, fault.wrong_op, &Node::op) - nodes.begin());
  const std::string threads =
      fault.threads == 0
          ? ""
          : std::format(
                R"(  if (void* set = ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(ggml_backend_get_device(backend)), "ggml_backend_set_n_threads")) {{
    ((ggml_backend_set_n_threads_t)set)(backend, {});
  }}
)",
                fault.threads);
  return std::format(
      R"(// Shows a fault of a ggml backend, and needs only ggml. It ends with status 1 if the result is wrong.
//   c++ -std=c++17 THIS_FILE -o case -lggml -lggml-base && ./case [DEVICE]
// ggml hides a software Vulkan driver unless GGML_VK_VISIBLE_DEVICES=0 is set.
{}
int main(int count, char** arguments) {{
  ggml_backend_load_all();
  ggml_backend_t backend = ggml_backend_init_by_name(count > 1 ? arguments[1] : {}, nullptr);
  if (!backend) return puts("there is no such device"), 2;
{}  context = ggml_init({{8 << 20, nullptr, true}});
  memory = ggml_new_tensor_1d(context, GGML_TYPE_I8, {});
  ggml_backend_buffer_t buffer = ggml_backend_alloc_buffer(backend, ggml_nbytes(memory));
  ggml_backend_tensor_alloc(buffer, memory, ggml_backend_buffer_get_base(buffer));
  ggml_cgraph* graph = ggml_new_graph(context);
  std::vector<ggml_tensor*> all;

  // Op, type, shape, strides, offset, sources, parameters, variant.
{}
  const int runs = {};
  int failures = 0;
  for (int run = 0; run < runs; ++run) {{
    ggml_backend_buffer_clear(buffer, {});
    for (ggml_tensor* t : all) ggml_backend_buffer_init_tensor(buffer, t);
{}    std::vector<uint8_t> before = download(memory);
    if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) return puts("the backend failed"), 1;
{}    failures += is_wrong;
  }}
  printf("wrong in %d of %d runs\n", failures, runs);
  fflush(stdout);
  _Exit(failures > 0);
}}
)",
      helpers, literal(device), threads, placement.size, declarations, fault.kind == FaultKind::flaky ? 100 : 1,
      fault.fill, uploads(nodes, ops, fault.fill), test(fault, wrong_node, also_right));
}

}  // namespace opdiff
