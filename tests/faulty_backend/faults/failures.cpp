// Ops that never deliver a result.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <print>
#include <thread>

#include "faulty_backend/fault.h"
#include "faulty_backend/node.h"

namespace opdiff::faulty {
namespace {

void crash(Node& /*node*/) {
  std::println(stderr, "Faulty0: planted crash");
  std::abort();
}

void hang(Node& /*node*/) {
  while (true) {
    std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

}  // namespace

std::vector<Fault> failure_faults() {
  return {
      {"crash", GGML_OP_ROPE, on("llama"), "the process aborts", crash, Kind::crash},
      {"hang", GGML_OP_GLU, on("llama"), "the op never returns", hang, Kind::hang},
  };
}

}  // namespace opdiff::faulty
