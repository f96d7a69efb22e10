#include "engines/program/dialect.h"

#include <algorithm>
#include <map>
#include <sstream>

namespace opdiff {
namespace {

// Forks have given one name to different blocks. However a tensor is permuted, one stride separates its blocks.
bool is_known_type(const records::Placed& tensor) {
  if (tensor.type.empty()) return true;
  const Type* type = find_type(tensor.type);
  return type != nullptr && (!type->is_quantised() || std::ranges::contains(tensor.strides, type->block_bytes));
}

struct Form {
  int inputs = 1;
  int params = 0;
};

// What each op with a reference kernel reads in ggml 0.12. An op that is not listed has one input and no parameter.
Form form_of(const std::string& op) {
  // clang-format off
  static const std::map<std::string, Form> forms{
      {"ACC", {2, 5}}, {"ADD", {2}}, {"ADD1", {2}}, {"ADD_ID", {3}}, {"ADD_REL_POS", {3, 1}}, {"ARANGE", {0, 3}},
      {"ARGSORT", {1, 1}}, {"CLAMP", {1, 2}}, {"CONCAT", {2, 1}}, {"CONV_2D", {2, 6}}, {"CONV_2D_DW", {2, 6}},
      {"CONV_3D", {2, 12}}, {"CONV_TRANSPOSE_1D", {2, 3}}, {"CONV_TRANSPOSE_2D", {2, 1}}, {"COUNT_EQUAL", {2}},
      {"DIAG_MASK_INF", {1, 1}}, {"DIAG_MASK_ZERO", {1, 1}}, {"DIV", {2}}, {"FILL", {1, 1}},
      {"FLASH_ATTN_EXT", {5, 4}}, {"GATED_DELTA_NET", {6}}, {"GATED_LINEAR_ATTN", {5, 1}}, {"GET_ROWS", {2}},
      {"GLU", {2, 4}}, {"GROUP_NORM", {1, 2}}, {"IM2COL", {2, 7}}, {"IM2COL_3D", {2, 10}}, {"L2_NORM", {1, 1}},
      {"LEAKY_RELU", {1, 1}}, {"MUL", {2}}, {"MUL_MAT", {2, 2}}, {"MUL_MAT_ID", {3, 1}}, {"NORM", {1, 1}},
      {"OUT_PROD", {2}}, {"PAD", {1, 9}}, {"PAD_REFLECT_1D", {1, 2}}, {"POOL_1D", {1, 4}}, {"POOL_2D", {1, 7}},
      {"RMS_NORM", {1, 1}}, {"ROLL", {1, 4}}, {"ROPE", {3, 15}}, {"RWKV_WKV6", {6}}, {"RWKV_WKV7", {7}},
      {"SCALE", {1, 2}}, {"SET", {2, 5}}, {"SET_ROWS", {3}}, {"SOFT_MAX", {3, 2}}, {"SOLVE_TRI", {2}},
      {"SSM_CONV", {2}}, {"SSM_SCAN", {7}}, {"SUB", {2}}, {"TIMESTEP_EMBEDDING", {1, 2}}, {"TRI", {1, 1}},
      {"UNARY", {1, 5}}, {"UPSCALE", {1, 1}}, {"WIN_PART", {1, 3}}, {"WIN_UNPART", {1, 1}}};
  // clang-format on
  const auto found = forms.find(op);
  return found != forms.end() ? found->second : Form{};
}

// ggml gives an op new abilities through parameters that used to be zero, and inputs that used to be absent.
bool uses_additions(const records::OpBegins& op) {
  Form form = form_of(op.op);
  // Later versions give these the number of states to keep, and 1 is what they did before.
  if ((op.op == "GATED_DELTA_NET" || op.op == "SSM_SCAN") && op.params[0] == 1) form.params = 1;
  return std::ssize(op.inputs) > form.inputs ||
         std::ranges::any_of(std::span(op.params).subspan(form.params), std::identity());
}

// From "ggml 0.9.5 (commit ...)". All zeros for a build that does not tell.
std::array<int, 3> version_of(const std::string& library) {
  std::array<int, 3> version{};
  std::string name;
  char dot = 0;
  std::istringstream(library) >> name >> version[0] >> dot >> version[1] >> dot >> version[2];
  return version;
}

// The changes of meaning that no parameter shows.
bool has_older_meaning(const records::OpBegins& op, const std::string& library) {
  // Its state was transposed in 0.9.8.
  if (op.op == "GATED_DELTA_NET") return version_of(library) < std::array{0, 9, 8};
  // It had another layout before it gained its last input.
  return op.op == "SSM_SCAN" && std::ssize(op.inputs) < form_of(op.op).inputs;
}

}  // namespace

void screen_dialect(records::Placed& tensor) {
  if (is_known_type(tensor)) return;
  tensor = {"i8", tensor.shape, Tensor::packed(types::i8, tensor.shape, nullptr).strides, records::Placed::nowhere};
}

void screen_dialect(records::OpBegins& op, const std::string& library, const std::set<std::string>& known_ops) {
  if (known_ops.contains(full_op_name(op.op, op.variant)) && (uses_additions(op) || has_older_meaning(op, library))) {
    op.unreadable = "the program's " + library + " defines it otherwise than the reference kernel does";
    // With an input missing, no replay gives it to a ggml that would misread it too.
    if (!op.inputs.empty()) op.inputs.front().file = records::Placed::nowhere;
  }
  const auto screen = [&](records::Placed& tensor) {
    if (!is_known_type(tensor)) op.unreadable = "opdiff does not know the program's type " + tensor.type;
    screen_dialect(tensor);
  };
  std::ranges::for_each(op.inputs, screen);
  screen(op.output_before);
}

}  // namespace opdiff
