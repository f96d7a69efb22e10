#pragma once

#include "engines/records.h"

namespace opdiff {

// A program's ggml may be older or newer than the one that opdiff follows. This marks an op as not to be judged if
// opdiff might misread it, and turns the tensors of unknown types into plain shapes.
void screen_dialect(records::OpBegins& op, const std::string& library, const std::set<std::string>& known_ops);
void screen_dialect(records::Placed& tensor);

}  // namespace opdiff
