// Declares the command line, and turns errors into one message and status 2.
#include <CLI/CLI.hpp>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"

namespace opdiff {
namespace {

constexpr int most_tokens = 1 << 20;

// llama.cpp's short options have several letters, which a parser reads as a cluster of one-letter options.
std::vector<std::string> with_long_options(std::span<char*> arguments) {
  static const std::map<std::string, std::string> long_forms{{"-fa", "--flash-attn"},    {"-ctk", "--cache-type-k"},
                                                             {"-ctv", "--cache-type-v"}, {"-ub", "--ubatch-size"},
                                                             {"-ngl", "--n-gpu-layers"}, {"-dev", "--device"}};
  std::vector<std::string> result;
  for (const std::string argument : arguments) {
    const bool is_prompt = !result.empty() && (result.back() == "-p" || result.back() == "--prompt");
    const std::string name = argument.substr(0, argument.find('='));
    result.push_back(long_forms.contains(name) && !is_prompt ? long_forms.at(name) + argument.substr(name.size())
                                                             : argument);
  }
  std::ranges::reverse(result);  // As CLI11 takes them.
  return result;
}

// CLI11 would take an empty value for an absent option.
CLI::Option* add_text(CLI::App& app, const std::string& names, std::optional<std::string>& value,
                      const std::string& help) {
  return app.add_option_function<std::string>(names, [&value](const std::string& text) { value = text; }, help);
}

void declare_input(CLI::App& check, Options& options) {
  LlamaJob& job = options.request.subject.job;
  check.option_defaults()->group("Input");
  CLI::Option* prompt = add_text(check, "-p,--prompt", options.prompt, "The prompt (default: a built-in sentence)");
  CLI::Option* file =
      add_text(check, "-f,--file", options.prompt_file, "Read the prompt from a file")->excludes(prompt);
  check.add_option("--tokens", job.random_tokens, "Use this many seeded token ids as the prompt")
      ->check(CLI::Range(1, most_tokens))
      ->excludes(prompt, file);
  check.add_option("-s,--seed", job.seed, "The seed of --tokens, and of an ONNX model's random inputs")
      ->capture_default_str();
  check.add_option("-n,--predict,--n-predict", job.decode_steps, "Decode steps after the prompt")
      ->check(CLI::Range(0, most_tokens))
      ->capture_default_str();
}

void declare_llama_options(CLI::App& check, LlamaJob& job) {
  check.option_defaults()->group("llama.cpp options");
  const std::map<std::string, std::string> switches{{"1", "on"}, {"true", "on"}, {"0", "off"}, {"false", "off"}};
  check.add_option("--flash-attn", job.flash_attention, "(-fa) Flash attention")
      ->transform(CLI::IsMember({"on", "off", "auto"}, CLI::ignore_case))
      ->transform(CLI::Transformer(switches, CLI::ignore_case).description(""))
      ->capture_default_str();
  const CLI::IsMember cache_types({"f32", "f16", "bf16", "q8_0", "q4_0", "q4_1", "iq4_nl", "q5_0", "q5_1"},
                                  CLI::ignore_case);
  check.add_option("--cache-type-k", job.key_cache_type, "(-ctk) Type of the K cache")
      ->transform(cache_types)
      ->capture_default_str();
  check.add_option("--cache-type-v", job.value_cache_type, "(-ctv) Type of the V cache")
      ->transform(cache_types)
      ->capture_default_str();
  check.add_option("-b,--batch-size", job.batch, "Logical batch size")->check(CLI::Range(1, most_tokens));
  check.add_option("--ubatch-size", job.micro_batch, "(-ub) Physical batch size")->check(CLI::Range(1, most_tokens));
  check.add_option("-t,--threads", job.threads, "Threads of the CPU backend (default: all)")
      ->check(CLI::Range(-1, 512));
  const std::map<std::string, std::string> all_layers{{"all", "-1"}, {"auto", "-1"}};
  check.add_option("--n-gpu-layers,--gpu-layers", job.gpu_layers, "(-ngl) Layers on the device (default: all)")
      ->transform(CLI::Transformer(all_layers, CLI::ignore_case).description(""));
}

void declare_onnx_input(CLI::App& command, onnx::Job& job) {
  command.option_defaults()->group("ONNX input");
  command.add_option("--inputs", job.samples, "An .npz, a test_data_set_N folder, or a folder of samples")
      ->check([](const std::string& path) { return path.empty() ? "the name is empty" : ""; });
  command.add_option("--input", job.inputs, "NAME=FILE: one input, from .npy, .npz, .pb or text")
      ->allow_extra_args(false);
  command.add_option("--shape", job.shapes, "INPUT=1x3x224x224 or DIMENSION=128")->allow_extra_args(false);
}

void declare_ort_library(CLI::App& command, ort::Settings& settings) {
  command.add_option("--ort-library", settings.library, "The libonnxruntime.so to use (default: the pinned one)")
      ->check(CLI::ExistingFile.description(""))
      ->transform([](const std::string& path) { return std::filesystem::absolute(path).string(); });
}

void declare_ort_options(CLI::App& command, ort::Settings& settings) {
  command.option_defaults()->group("ONNX Runtime options");
  declare_ort_library(command, settings);
  const auto set_level = [&settings](const std::string& name) {
    using enum ort::Level;
    for (const ort::Level level : {none, basic, extended, all}) {
      if (name == name_of(level)) settings.level = level;
    }
  };
  command.add_option_function<std::string>("--opt-level", set_level, "Graph optimisation (default: all)")
      ->transform(CLI::IsMember({"none", "basic", "extended", "all"}, CLI::ignore_case));
  const auto set_options = [&settings](const std::vector<std::string>& pairs) {
    for (const std::string& pair : pairs) {
      const size_t equals = pair.find('=');
      if (equals == std::string::npos) throw Error("--provider-option " + pair + ": write KEY=VALUE");
      settings.provider_options[pair.substr(0, equals)] = pair.substr(equals + 1);
    }
  };
  command
      .add_option_function<std::vector<std::string>>("--provider-option", set_options, "KEY=VALUE, such as device_id=1")
      ->allow_extra_args(false);
}

void declare_filter(CLI::App& command, Filter& filter) {
  command.option_defaults()->group("Choosing ops");
  const auto add = [&](const char* name, std::vector<std::string>& entries, const char* help) {
    command.add_option(name, entries, help)->delimiter(',')->allow_extra_args(false);
  };
  add("--steps", filter.steps, "Only these steps, such as 0 or 2-4 or 5-");
  add("--ops", filter.ops, "Only these ops, such as MUL_MAT,ROPE");
  add("--names", filter.names, "Only tensors with these names, such as 'ffn_*-0'");
}

void declare_run(CLI::App& command, Options& options, const char* subject_help, const char* device_help) {
  command.add_option("subject,-m,--model", options.request.subject.path, subject_help);
  command.add_option("--device", options.request.devices, device_help)->delimiter(',')->allow_extra_args(false);
  command.add_option("--timeout", options.timeout_seconds, "Seconds after which one op counts as hung")
      ->check(CLI::Range(0.001, 1e6))
      ->capture_default_str();
}

void declare_verdict(CLI::App& command, Options& options) {
  add_text(command, "--json", options.json, "Write the report as JSON to this file, or to standard output for -");
  command.add_flag_callback(
      "--exhaustive", [&options] { options.request.depth = Depth::exhaustive; },
      "Compute every element of every product, with no checksums");
  command.option_defaults()->group("Probes");
  SweepOptions& sweep = options.request.sweep;
  CLI::Option* sweeps = command.add_flag("--sweep", options.sweeps,
                                         "Also run each distinct op over other sizes, layouts and thread counts");
  command.add_option("--sweep-time", options.sweep_seconds, "Seconds for the sweep of each device")
      ->check(CLI::Range(0.001, 1e6))
      ->needs(sweeps)
      ->capture_default_str();
  command.add_option("--sweep-seed", sweep.seed, "Chooses the sweep's values and order")
      ->needs(sweeps)
      ->capture_default_str();
  command
      .add_flag("!--no-probes", options.request.probes,
                "Judge the run alone, and look for no fusion, race or poison fault")
      ->excludes(sweeps);
  command.option_defaults()->group("Reproducers");
  command.add_option("--out", options.reproducers.folder, "The folder for reproducers")->capture_default_str();
  command.add_flag("--anonymise,--anonymize", options.reproducers.anonymise,
                   "Replace the model's values and names with generated ones");
  command.add_flag("--cpp", options.reproducers.write_program, "Also write each as a C++ program that needs only ggml");
  command.footer("Exit status: 0 pass, 1 a fault was found, 2 bad usage or input, 3 some op could not be judged.");
}

void declare_model_options(CLI::App& command, Options& options) {
  declare_input(command, options);
  declare_llama_options(command, options.request.subject.job);
  declare_onnx_input(command, options.request.subject.onnx);
  declare_ort_options(command, options.request.subject.onnx.runtime);
}

// Notes the first options given that suit only some subjects.
void sort_options(const CLI::App& command, Options& options) {
  const bool is_replay = command.get_name() == "replay";
  for (const CLI::Option* option : command.parse_order()) {
    const std::string name = option->get_name();
    const std::string& group = option->get_group();
    const auto note = [&](std::string& first, bool applies) { first = first.empty() && applies ? name : first; };
    const bool is_llamas = group == "Input" || group == "llama.cpp options";
    const bool is_onnx = group.starts_with("ONNX");
    note(options.model_option, !is_replay && (is_llamas || is_onnx || name == "--device" || name == "--against"));
    note(options.onnx_option, is_onnx);
    note(options.ggml_option, (is_llamas && name != "--seed" && name != "--threads") || name == "--sweep" ||
                                  name == "--anonymise" || name == "--cpp");
  }
}

int run(std::span<char*> arguments) {
  CLI::App app("Names the op at fault when a model is right on one backend and wrong on another.", "opdiff");
  app.set_version_flag("--version", "opdiff " OPDIFF_VERSION);
  app.require_subcommand(0, 1);
  Options options;
  Subject& subject = options.request.subject;
  constexpr const char* any_subject = "A GGUF or ONNX model, or a trace. For a program, end with -- PROGRAM ARGS";
  constexpr const char* any_devices = "Devices, as `opdiff devices` names them (default: all of ggml's, or ort:cpu)";

  CLI::App* check = app.add_subcommand("check", "Run a model or a program, or read a trace, and judge every op");
  declare_run(*check, options, any_subject, any_devices);
  check->add_option("--against", options.request.against, "Also show the drift from a run on this device");
  check->add_flag("-v,--verbose", options.verbose, "With --against, list the drift of every tensor");
  declare_verdict(*check, options);
  declare_model_options(*check, options);

  CLI::App* record = app.add_subcommand("record", "Run a model or a program, and save its ops as a trace");
  declare_run(*record, options, any_subject, "The device for a model (default: CPU, or ort:cpu)");
  record->add_option("-o,--output", options.trace, "The trace to write")->required();
  declare_model_options(*record, options);
  record->add_flag("--outputs-only", subject.onnx.keeps_only_outputs,
                   "Run the whole graph at once, and keep only its outputs");

  CLI::App* replay = app.add_subcommand("replay", "Run a trace's ops again on a device, and judge them");
  declare_run(*replay, options, "A trace", any_devices);
  replay->get_option("subject")->required();
  declare_verdict(*replay, options);
  declare_ort_options(*replay, subject.onnx.runtime);
  replay->add_option("-t,--threads", subject.job.threads, "Its threads (default: all)")->check(CLI::Range(-1, 512));

  CLI::App* show = app.add_subcommand("show", "List a trace's steps, groups and ops, or an ONNX model's nodes");
  show->add_option("trace", subject.path, "A trace or an ONNX model")->required();
  show->add_option("name", subject.filter.names, "Only tensors with these names");
  for (CLI::App* command : {check, record, replay, show}) declare_filter(*command, subject.filter);

  CLI::App* devices = app.add_subcommand("devices", "List what can run models here");
  add_text(*devices, "--json", options.json, "Write the list as JSON to this file, or to standard output for -");
  declare_ort_library(*devices, subject.onnx.runtime);
  CLI::App* ops = app.add_subcommand("ops", "List the ops that have reference kernels, and their arithmetic");

  const auto dashes = std::ranges::find(arguments, std::string_view("--"));
  if (dashes != arguments.end()) subject.program.assign(dashes + 1, arguments.end());
  try {
    app.parse(with_long_options({arguments.begin(), dashes}));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  }

  for (const CLI::App* command : {check, record, replay}) sort_options(*command, options);
  if (check->parsed()) return run_check(std::move(options));
  if (record->parsed()) return run_record(std::move(options));
  if (replay->parsed()) return run_replay(std::move(options));
  if (show->parsed()) return run_show(subject);
  if (devices->parsed()) return run_devices(options);
  if (ops->parsed()) return run_ops();
  std::fputs(app.help().c_str(), stderr);
  return 2;
}

}  // namespace
}  // namespace opdiff

int main(int count, char** arguments) try {
  return opdiff::run(std::span(arguments, count).subspan(1));
} catch (const std::exception& error) {
  std::fprintf(stderr, "opdiff: %s\n", opdiff::printable(error.what()).c_str());
  return 2;
}
