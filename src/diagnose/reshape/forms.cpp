#include "diagnose/reshape/forms.h"

#include <algorithm>
#include <map>

namespace opdiff {
namespace {

// k: the terms of a sum; m: columns; n: rows or tokens; h: heads; e: experts; u: experts in use; r: rows of a table;
// b and c: batches.
const std::map<std::string_view, Form>& fixed_forms() {
  static const auto forms = [] {
    std::map<std::string_view, Form> all{
        {"MUL_MAT", {{"kmbc", "knbc"}, "mnbc", "01"}},
        {"MUL_MAT_ID", {{"kme.", "kun.", "un.."}, "mun.", "", {{2, 0, 2, true}}}},
        {"ADD_ID", {{"mun.", "me..", "un.."}, "mun.", "", {{2, 1, 1, false}}}},
        {"FLASH_ATTN_EXT", {{".nhb", ".khb", ".khb", "knhb", "h..."}, ".hnb", "012"}},
        {"SOFT_MAX", {{"knhb", "knhb", "h..."}, "knhb"}},
        {"ROPE", {{".hnb", "n...", "...."}, ".hnb", "0"}},
        {"GET_ROWS", {{"mrbc", "nbc."}, "mnbc", "0", {{1, 0, 1, false}}}},
        {"SET_ROWS", {{"mnbc", "nbc.", "mrbc"}, "mrbc", "0", {{1, 2, 1, true}}}},
        {"SSM_CONV", {{".mb.", ".m.."}, "m.b."}},
        {"SUM_ROWS", {{"knbc"}, ".nbc"}},
        {"MEAN", {{"knbc"}, ".nbc"}},
        {"TOP_K", {{".nbc"}, ".nbc"}},
    };
    for (const char* op : {"ADD", "SUB", "MUL", "DIV", "GLU"}) all[op] = {{"mnbc", "mnbc"}, "mnbc", "01"};
    for (const char* op : {"NORM", "RMS_NORM", "L2_NORM", "UNARY"}) all[op] = {{"mnbc"}, "mnbc", "0"};
    for (const char* op :
         {"SQR", "SQRT", "LOG", "SIN", "COS", "SCALE", "CLAMP", "LEAKY_RELU", "CUMSUM", "ARGSORT", "REPEAT", "FILL"}) {
      all[op] = {{"mnbc"}, "mnbc"};
    }
    return all;
  }();
  return forms;
}

// A copy may change the shape. A dimension survives that if as many elements come before it and it is as long.
Form copy_form(const Op& op) {
  const Dims& from = op.inputs[0].shape;
  const Dims& to = op.output.shape;
  if (from == to) return {{"mnbc"}, "mnbc", "0"};
  Form form{{"...."}, "....", "0"};
  for (int64_t i = 0, before_from = 1; i < 4; before_from *= from[i++]) {
    for (int64_t o = 0, before_to = 1; o < 4; before_to *= to[o++]) {
      if (from[i] > 1 && from[i] == to[o] && before_from == before_to) form.inputs[0][i] = form.output[o] = "mnbc"[o];
    }
  }
  return form;
}

}  // namespace

std::optional<Form> form_of(const Op& op) {
  std::optional<Form> form;
  if (const auto found = fixed_forms().find(op.op); found != fixed_forms().end()) {
    form = found->second;
  } else if ((op.op == "CPY" || op.op == "CONT" || op.op == "DUP") && op.inputs[0]) {
    form = copy_form(op);
  } else if (op.op == "CONCAT" && op.params[0] >= 0 && op.params[0] < 4) {
    const std::string letters = std::string("mnbc").replace(op.params[0], 1, ".");
    form = {{letters, letters}, letters};
  }
  const auto is_present = [](const Tensor& input) { return static_cast<bool>(input); };
  if (form && std::ranges::any_of(std::span(op.inputs).subspan(form->inputs.size()), is_present)) return std::nullopt;
  if (form && form->choice && !(op.inputs[form->choice->indices] && op.inputs[form->choice->table]))
    return std::nullopt;
  return form;
}

}  // namespace opdiff
