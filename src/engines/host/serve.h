#pragma once

#include <functional>

#include "base/mapping.h"
#include "engines/channel.h"

namespace opdiff {

// Does one request. An Error becomes a Refusal.
using RequestHandler =
    std::function<void(const records::Record& request, Channel& channel, const Mapping& shared_memory)>;

// The `main` of an engine that EngineProcess starts: loads ggml's backends, and does requests until opdiff has gone.
int serve(int count, char** arguments, const RequestHandler& handle);

}  // namespace opdiff
