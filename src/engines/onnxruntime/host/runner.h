#pragma once

#include <unordered_map>

#include "base/mapping.h"
#include "engines/onnxruntime/host/library.h"
#include "engines/onnxruntime/protocol.h"

namespace opdiff::ort {

// Loads and runs models on one provider.
class Runner {
 public:
  // Throws Error if the provider cannot be set up.
  Runner(Settings settings, std::string provider);

  Ran run(const Run& request, const Mapping& shared_memory);

 private:
  struct Session {
    Owned<OrtSession> session;
    bool fell_back = false;
  };

  Owned<OrtSessionOptions> options_for(const Run& request, bool is_kept) const;
  Session open_session(const Run& request, const Mapping& shared_memory, bool is_kept, Ran& answer);

  Settings settings_;
  std::string provider_;
  std::vector<std::string> log_;
  Owned<OrtEnv> environment_;
  std::unordered_map<std::string, Session> kept_;  // Layers repeat. By level and model.
};

}  // namespace opdiff::ort
