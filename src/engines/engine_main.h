#pragma once

#include <functional>

#include "base/mapping.h"
#include "engines/channel.h"

namespace opdiff {

// Does one request. An Error becomes a Refusal.
using RequestHandler =
    std::function<void(const records::Record& request, Channel& channel, const Mapping& shared_memory)>;

// The `main` of an engine that EngineProcess starts. Calls `prepare`, and then does requests until opdiff has gone.
int engine_main(int argument_count, const std::function<void()>& prepare, const RequestHandler& handle);

}  // namespace opdiff
