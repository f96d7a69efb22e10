#pragma once

#include "engines/program/link.h"

namespace opdiff {

// While it lasts, tells opdiff how the process dies inside an op, and keeps that op's last words.
// A process has one at a time.
class Witness {
 public:
  Witness(const SharedFiles& files, const Mapping& shared_memory);
  Witness(const Witness&) = delete;
  ~Witness();

  void set_inside_op(bool is_inside);
  // Ends the process, for an op that failed without ending it.
  [[noreturn]] void give_up(const char* reason);

 private:
  const SharedFiles& files_;
  int& cause_;
  Descriptor standard_error_;
};

}  // namespace opdiff
