#include "runs/streaming.hpp"

#include "data/load.hpp"
#include "data/npy_rows.hpp"
#include "harmonium/registry.hpp"
#include "runs/model_defaults.hpp"
#include "util/memory.hpp"

namespace harmonium::detail {
namespace {

bool updates_itself(const RunSpec& run, const ModelOutline& outline) {
  const auto name = run.objective.empty() ? outline.defaults().objective : run.objective;
  try {
    return outline.instance && !name.empty() &&
           make_objective(name, *outline.instance)->traits().updates_itself;
  } catch (const Error&) {
    return false;  // The run itself will refuse it.
  }
}

/// What in the run needs all the rows at once; empty if nothing does.
std::string obstacle_in_training(const RunSpec& run) {
  if (run.training.lbfgs_iterations > 0) return "--lbfgs needs them all in memory";
  for (const auto* penalties : {&run.l1, &run.l2, &run.group}) {
    if (std::ranges::any_of(*penalties, [](const auto& text) { return text.ends_with("auto"); }))
      return "a penalty's strength 'auto' needs them all in memory";
  }
  if (!run.model.params.empty()) return "";
  const ModelOutline outline(run.model);
  return outline.defaults().reads_tables || !run.data.kinds.empty() || updates_itself(run, outline)
             ? "this model or objective needs them all in memory"
             : "";
}

}  // namespace

RunSpec with_streaming_chosen(RunSpec run, const std::optional<Settings>& resumed) {
  auto& data = run.data;
  if (resumed && data.stream.empty()) data.stream = spec_of(*resumed).data.stream;
  if (resumed || data.stream == "no") return run;
  double bytes = 0;
  for (const auto& file : npy_files(data.source))
    bytes += static_cast<double>(std::filesystem::file_size(file));
  constexpr double large = 1e9;
  if (data.stream.empty() && bytes <= std::min(large, usable_memory() / 8)) return run;
  auto obstacle = obstacle_to_streaming(data.source, data.reading);
  if (obstacle.empty()) obstacle = obstacle_in_training(run);
  if (obstacle.empty()) {
    data.stream = "yes";
  } else if (data.stream == "yes" || bytes > usable_memory()) {
    fail("the rows of {} cannot be streamed: {}. {}", data.source, obstacle,
         data.stream == "yes" ? "Leave out --stream"
                              : "They do not fit there, so do without that, or use part of the data");
  }
  return run;
}

}  // namespace harmonium::detail
