#include "cli/check_command.h"

#include <cstdio>
#include <fstream>

#include "base/error.h"
#include "base/output_file.h"
#include "formats/gguf_file.h"
#include "report/json.h"
#include "report/progress_line.h"
#include "report/terminal.h"

namespace opdiff {
namespace {

// More than 32 tokens in any tokenizer, so that backends use their batch kernels.
constexpr const char* default_prompt =
    "The keeper of the lighthouse counted 1,024 steps, lit the lamp at 6:45, and wrote in her log: "
    "\"Wind from the west, rain later, and";

constexpr std::streamsize largest_prompt_file = 16 << 20;

std::string read_prompt_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(largest_prompt_file + 1, '\0');
  if (!file || file.read(text.data(), std::ssize(text)).bad()) throw system_error(path);
  if (file.gcount() > largest_prompt_file) throw Error(path + ": is larger than the 16 MiB that a prompt may have");
  text.resize(file.gcount());
  if (text.contains('\0')) throw Error(path + ": holds NUL bytes, so it is not UTF-8 text; save the prompt as UTF-8");
  // Editors add these unasked.
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::erase(text, '\r');
  if (text.ends_with('\n')) text.pop_back();
  if (text.empty()) throw Error(path + ": the prompt is empty");
  return text;
}

void choose_prompt(const CheckOptions& options, LlamaJob& job) {
  job.is_default_prompt = !options.prompt && !options.prompt_file;
  job.prompt = options.prompt_file ? read_prompt_file(*options.prompt_file) : options.prompt.value_or(default_prompt);
  if (job.prompt.empty())
    throw Error("the prompt is empty; give -p some text, or leave it out for the built-in prompt");
}

}  // namespace

void check_json_path(const std::optional<std::string>& json_path, const std::vector<std::string>& inputs) {
  if (json_path && json_path != "-") check_output_path(*json_path, inputs);
}

void emit(const std::string& text, const std::string& json, const std::optional<std::string>& json_path) {
  const bool prints_json = json_path == "-";
  const bool printed = std::fputs((prints_json ? json : text).c_str(), stdout) >= 0 && std::fflush(stdout) == 0;
  const Error unprinted = system_error("standard output");
  if (json_path && !prints_json) write_atomically(*json_path, json);
  if (!printed) throw Error(unprinted);
}

int run_check(CheckOptions options) {
  CheckRequest& request = options.request;
  choose_prompt(options, request.job);
  request.timeout =
      std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(options.timeout_seconds));
  std::vector<std::string> inputs = model_files(request.job.model);
  if (options.prompt_file) inputs.push_back(*options.prompt_file);
  check_json_path(options.json, inputs);

  const Results results = [&] {
    ProgressLine line;
    return check_model(request, [&](const Progress& progress) { line.show(progress); });
  }();
  emit(to_terminal_text(results, options.verbose), to_json_text(results), options.json);
  const Verdict verdict = results.verdict();
  return verdict == Verdict::pass ? 0 : verdict == Verdict::fail ? 1 : 3;
}

}  // namespace opdiff
