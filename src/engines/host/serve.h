#pragma once

#include "engines/engine_main.h"

namespace opdiff {

// `engine_main` with ggml's backends loaded.
int serve(int count, char** arguments, const RequestHandler& handle);

}  // namespace opdiff
