#include "diagnose/subject.h"

#include "base/text.h"
#include "diagnose/onnx/check.h"
#include "engines/llama_run.h"
#include "engines/program/program_run.h"
#include "formats/gguf_file.h"
#include "formats/recording.h"
#include "reference/ggml/rules.h"

namespace opdiff {

Subject::Kind Subject::kind() const {
  if (!program.empty()) return Kind::program;
  return is_recording(path) ? Kind::recording : Kind::model;
}

std::vector<std::string> Subject::files() const {
  if (kind() == Kind::program) return program;  // Any argument may name a file that it reads.
  if (kind() == Kind::recording) return recording_files(path);
  return onnx::is_onnx(*this) ? onnx::files_of(*this) : model_files(path);
}

std::string Subject::name() const { return program.empty() ? path : joined(program, " "); }

std::unique_ptr<OpStream> Subject::open(const std::string& device, const std::set<std::string>& avoided) const {
  if (kind() == Kind::recording) return filtered(open_recording(path), filter);
  if (kind() == Kind::program) {
    return filtered(run_program({program, filter, known_ops(), timeout, keeps_standard_output}), filter);
  }
  if (onnx::is_onnx(*this)) return filtered(onnx::open_model(*this, device), filter);
  LlamaJob on_device = job;
  on_device.model = path;
  on_device.device = device;
  on_device.avoided = avoided;
  on_device.known_ops = known_ops();
  return filtered(run_llama(on_device, timeout), filter);
}

std::set<std::string> known_ops() {
  std::set<std::string> names;
  for (const Rule& rule : ggml_rules()) names.insert(rule.full_name());
  return names;
}

}  // namespace opdiff
