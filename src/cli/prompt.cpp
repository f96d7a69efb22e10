#include "cli/prompt.h"

#include <fstream>

#include "base/error.h"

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

}  // namespace

void choose_prompt(const std::optional<std::string>& text, const std::optional<std::string>& file, LlamaJob& job) {
  job.is_default_prompt = !text && !file;
  job.prompt = file ? read_prompt_file(*file) : text.value_or(default_prompt);
  if (job.prompt.empty())
    throw Error("the prompt is empty; give -p some text, or leave it out for the built-in prompt");
}

}  // namespace opdiff
