// Which dimensions of a ggml op's tensors must change together for the op to stay valid.
#pragma once

#include <optional>

#include "graph/op.h"

namespace opdiff {

struct Form {
  // Four letters for each tensor. Dimensions with one letter change together, and one marked '.' cannot change.
  std::vector<std::string> inputs;
  std::string output;
  std::string strided;  // The inputs, as digits, that ggml allows to have gaps between their rows.

  // An input whose values choose along one dimension of another.
  struct Choice {
    int indices, table, dimension;
    bool is_unique;  // Within a row of the indices.
  };
  std::optional<Choice> choice;
};

// Empty for an op whose tensors must stay as they are.
std::optional<Form> form_of(const Op& op);

}  // namespace opdiff
