#include "report/json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "report/headroom_json.h"
#include "report/words.h"

namespace opdiff {
namespace {

using Json = nlohmann::ordered_json;

// JSON has no NaN or infinity.
Json number(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
}

template <typename Range, typename Convert>
Json array_of(const Range& range, Convert convert) {
  Json array = Json::array();
  for (const auto& item : range) array.push_back(convert(item));
  return array;
}

Json device_json(const Device& device) {
  return {{"name", device.name}, {"kind", device.kind}, {"description", device.description}, {"driver", device.driver}};
}

Json op_json(const NamedOp& op) {
  Json json{{"op", op.op}, {"name", op.name}, {"signature", op.signature}};
  for (const auto& [key, text] : {std::pair{"variant", &op.variant}, {"group", &op.group}, {"source", &op.source}}) {
    if (!text->empty()) json[key] = *text;
  }
  return json;
}

Json finding_json(const Finding& finding) {
  const Reproducer& reproducer = finding.reproducer;
  const Json ops = array_of(finding.ops(), op_json);
  Json json{{"kind", name_of(finding.kind)},
            {"device", finding.backend},
            {"step", finding.step},
            {"occurrences", finding.occurrences},
            {"ops", ops},
            {"reproducer", reproducer.path.empty() ? Json() : Json(reproducer.path)},
            {"cause", finding.is_backends_fault ? "backend" : "model"},
            {"in_prompt", finding.in_prompt},
            {"in_decode", finding.in_decode},
            {"where", finding.where},
            {"look", finding.look}};
  json["reproducer_details"] = {{"bytes", reproducer.bytes},
                                {"confirmed", reproducer.is_confirmed},
                                {"anonymous", reproducer.is_anonymous},
                                {"program", reproducer.program},
                                {"remark", reproducer.remark}};
  if (!reproducer.model.empty()) json["reproducer_details"]["model"] = reproducer.model;
  if (finding.cure) json["passes"] = finding.cure->passes;
  if (finding.cure) json["shows_unoptimised"] = finding.cure->shows_unoptimised;
  if (finding.rate) json["rate"] = {{"failures", finding.rate->failures}, {"runs", finding.rate->runs}};
  if (!finding.variation.empty()) json["sweep"] = finding.variation;
  if (finding.arithmetic) json["arithmetic"] = traits(*finding.arithmetic).name;
  if (const std::optional<WorstElement>& worst = finding.worst) {
    json["wrong_elements"] = finding.wrong_elements;
    json["worst"] = {{"index", worst->index},
                     {"actual", number(worst->actual)},
                     {"expected", number(worst->expected)},
                     {"tolerance", number(worst->tolerance)}};
    if (!worst->actual_digits.empty())
      json["worst"].update({{"actual_digits", worst->actual_digits}, {"expected_digits", worst->expected_digits}});
  }
  return json;
}

Json drift_json(const Drift& drift) {
  const auto tensor = [](const TensorDrift& t) -> Json {
    return {{"op", t.op},
            {"name", t.name},
            {"step", t.step},
            {"nmse", number(t.nmse)},
            {"cosine", number(t.cosine)},
            {"local_verdict", t.local_verdict}};
  };
  const auto logits = [](const LogitsDrift& l) -> Json {
    return {{"step", l.step},
            {"kl_divergence", number(l.kl_divergence)},
            {"top_token", l.top_token},
            {"top_token_agrees", l.top_token == l.other_top_token}};
  };
  Json json{{"against", drift.against},
            {"logits", array_of(drift.logits, logits)},
            {"unmatched_ops", drift.unmatched},
            {"tensors", array_of(drift.tensors, tensor)}};
  if (!drift.stopped.empty()) json["stopped"] = drift.stopped;
  return json;
}

Json run_json(const DeviceRun& run) {
  Json arithmetic = Json::array();
  for (const auto& [backend, ops] : run.arithmetic) {
    for (const auto& [op, counts] : ops) {
      for (const auto& [kind, count] : counts) {
        arithmetic.push_back({{"backend", backend}, {"op", op}, {"arithmetic", traits(kind).name}, {"count", count}});
      }
    }
  }
  const auto gap = [](const Gap& g) -> Json {
    return {
        {"backend", g.backend}, {"op", g.op}, {"first_name", g.first_name}, {"count", g.count}, {"reason", g.reason}};
  };
  Json json{{"device", device_json(run.info.device)},
            {"library", run.info.library},
            {"mode", run.mode},
            {"filter", run.info.filter},
            {"prompt_tokens", run.info.prompt_tokens},
            {"decode_steps", run.info.decode_steps},
            {"coverage", {{"ops", run.ops}, {"judged", run.judged}, {"right", run.right}}},
            {"ops_by_backend", run.ops_by_backend},
            {"arithmetic", arithmetic},
            {"not_judged", array_of(run.gaps, gap)}};
  json["headroom"] = headroom_json(run.headroom);
  if (const std::optional<ProbeCounts>& probes = run.probes) {
    json["probes"] = {{"ops", probes->ops},
                      {"uncut_ops", probes->uncut_ops},
                      {"fused_groups", probes->fused_groups},
                      {"skipped", probes->skipped}};
    if (probes->sweep_cases > 0)
      json["probes"]["sweep"] = {
          {"cases", probes->sweep_cases}, {"done", probes->sweep_done}, {"ran", probes->sweep_ran}};
  }
  if (!run.not_probed.empty()) json["not_probed"] = run.not_probed;
  if (const std::optional<OptimisedRun>& optimised = run.optimised)
    json["optimised"] = {
        {"level", optimised->level}, {"groups", optimised->groups}, {"outputs", name_of(optimised->outputs)}};
  if (!run.not_optimised.empty()) json["not_optimised"] = run.not_optimised;
  if (run.drift) json["drift"] = drift_json(*run.drift);
  return json;
}

std::string text_of(const Json& json) { return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n"; }

}  // namespace

std::string to_json_text(const Results& results) {
  const Json coverage{{"ops", results.total(&DeviceRun::ops)},
                      {"judged", results.total(&DeviceRun::judged)},
                      {"right", results.total(&DeviceRun::right)}};
  return text_of({{"verdict", name_of(results.verdict())},
                  {"subject", results.subject},
                  {"coverage", coverage},
                  {"findings", array_of(results.findings, finding_json)},
                  {"unchecked", results.unchecked},
                  {"runs", array_of(results.runs, run_json)}});
}

std::string to_json_text(const Devices& devices) {
  return text_of({{"library", devices.library}, {"devices", array_of(devices.list, device_json)}});
}

}  // namespace opdiff
