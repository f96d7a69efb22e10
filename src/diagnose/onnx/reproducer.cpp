#include "diagnose/onnx/reproducer.h"

#include <algorithm>
#include <filesystem>
#include <format>

#include "base/output_file.h"
#include "base/text.h"
#include "diagnose/onnx/backend.h"
#include "diagnose/onnx/check.h"
#include "diagnose/onnx/input_shapes.h"
#include "diagnose/onnx/piece.h"
#include "formats/onnx/files.h"
#include "formats/trace_writer.h"
#include "reference/onnx/interpreter.h"

namespace opdiff::onnx {
namespace {

std::vector<Value> right_outputs(const Piece& piece) try {
  return run_piece(piece, compute);
} catch (const NoReference&) {
  return {};
}

void write_test_case(const Piece& piece, const std::string& folder) {
  const std::string data = folder + "/test_data_set_0";
  std::filesystem::create_directories(data);
  Model model = *piece.model;
  const std::vector<Value> outputs = right_outputs(piece);
  for (size_t i = 0; i < outputs.size(); ++i) {
    // ONNX's checker wants a type and a rank. Extents would tell ONNX Runtime more than it knew.
    Declared& output = model.graph.outputs[i];
    output = Declared::of(output.name, outputs[i]);
    if (output.shape) std::ranges::fill(*output.shape, Dimension());
    write_atomically(std::format("{}/output_{}.pb", data, i), serialise(outputs[i], output.name));
  }
  for (int number = 0; const Declared& input : required_inputs(model.graph))
    write_atomically(std::format("{}/input_{}.pb", data, number++), serialise(piece.inputs.at(input.name), input.name));
  write_model(model, folder + "/model.onnx");
}

std::string options_text(const ort::Settings& settings) {
  std::string text;
  if (!settings.library.empty()) text += " --ort-library " + shell_word(settings.library);
  if (settings.level != ort::Level::all) text += std::format(" --opt-level {}", name_of(settings.level));
  if (settings.threads > 0) text += std::format(" -t {}", settings.threads);
  for (const auto& [key, value] : settings.provider_options)
    text += " --provider-option " + shell_word(std::format("{}={}", key, value));
  return text;
}

}  // namespace

Reproducer write_reproducer(const Finding& finding, RunInfo info, const std::string& stem,
                            const ReproducerOptions& options) {
  Reproducer result;
  try {
    const std::vector<Op>& ops = finding.evidence.ops;
    std::optional<Stopped> stop;
    if (!finding.piece && ops.front().call->outputs.empty())
      stop.emplace(finding.kind == FaultKind::hang ? Stopped::Cause::hang : Stopped::Cause::crash, finding.look);
    info.filter.clear();
    const std::string bytes = trace_of(ops, info, stop);
    std::filesystem::create_directories(options.folder);
    write_atomically(stem + ".trace", bytes);
    result.path = stem + ".trace";
    result.bytes = std::ssize(bytes);

    // A node alone read every input at run time.
    Call alone = *ops.front().call;
    alone.is_constant.clear();
    write_test_case(finding.piece ? *finding.piece : piece_of({&alone, 1}), stem);
    result.model = stem + "/model.onnx";
    if (!options.may_use_devices) {
      result.remark = "`opdiff replay` on the device confirms it";
      return result;
    }

    ort::Settings settings = options.runtime;
    if (finding.backend == default_device) settings.provider_options.clear();
    result.options = options_text(settings);
    const auto shows = [&](const std::string& path, const std::string& samples, auto command) {
      Results again{.subject = path};
      command(
          {.subject = {.path = path, .timeout = options.timeout, .onnx = {.samples = samples, .runtime = settings}}},
          finding.backend, again, {});
      return std::ranges::any_of(again.findings, [&](const Finding& found) { return found.is_same_bug(finding); });
    };
    const bool has_inputs = std::filesystem::exists(stem + "/test_data_set_0/input_0.pb");
    const bool model_shows = shows(result.model, has_inputs ? stem : "", check_model);
    const bool trace_shows = shows(result.path, "", replay_trace);
    result.is_confirmed = model_shows && trace_shows;
    if (!result.is_confirmed)
      result.remark = std::format("running {} did not show the same fault", model_shows   ? "the trace"
                                                                            : trace_shows ? "the model"
                                                                                          : "them");
  } catch (const std::runtime_error& error) {
    result.remark = error.what();
  }
  return result;
}

}  // namespace opdiff::onnx
