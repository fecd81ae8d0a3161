#include <ATen/Parallel.h>

#include <nlohmann/json.hpp>

#include "ranks/sharing.hpp"
#include "runs/run_folder.hpp"
#include "saved/model_spec.hpp"
#include "sweeps/selection.hpp"
#include "sweeps/workers.hpp"
#include "terminal/interruption.hpp"
#include "terminal/observer.hpp"
#include "util/device.hpp"

namespace harmonium {
namespace detail {
namespace {

using nlohmann::json;

/// A cell resumes with its settings as it spelled them, in the place where the sweep now runs.
RunSpec as_begun(const CellRecord& record, const RunSpec& now) {
  auto run = parse_run(record.flags);
  run.threads = now.threads;
  run.model.device = now.model.device;
  run.checkpoint_seconds = now.checkpoint_seconds;
  return run;
}

class Sweep {
 public:
  Sweep(const SweepSpec& spec, const Observer& observer)
      : spec_(spec), observer_(completed(observer)), grid_(spec) {
    observer_.should_stop = [this, asked = observer_.should_stop] {
      return summary_.stopped = summary_.stopped || Interruption::signal() != 0 || asked();
    };
    ranks::on_leader([&] {
      stamps_ = std::make_unique<DataStamps>(grid_, spec.out);
      lock_ = std::make_unique<RunFolder>(spec.out, true);
    });
  }

  SweepSummary carry_out() {
    const Interruption interruption(observer_.catches_signals);
    share_out([&](const Cells& cells) {
      for (const auto& setting : grid_.settings) {
        for (size_t i = 0; i < grid_.search_seeds; ++i) {
          for (const auto& measure : grid_.measures)
            want(cells, setting, grid_.seeds[i], "validation", measure);
        }
      }
    });
    // Only what the validation data have selected meets the test data.
    share_out([&](const Cells& cells) {
      for (const auto& [row, measure, best] : cells.choose()) {
        if (best == nullptr) continue;
        const auto& test_split = stamps_->of(*best).test_split;
        for (const auto seed : grid_.seeds)
          want(cells, *best, seed, test_split.empty() ? "validation" : test_split, *measure);
      }
    });
    if (!summary_.stopped) ranks::on_leader([&] { summarise(); });
    return summary_;
  }

 private:
  /// Adds a measurement to the jobs, unless it is known or its cell is lost.
  void want(const Cells& cells, const Setting& setting, uint64_t seed, const std::string& split,
            const Measure& measure) {
    const auto& record = cells.record(setting, seed);
    const auto folder = cells.folder_of(setting, seed);
    const auto run = grid_.run_of(setting, seed);
    auto flags = flags_of(run);
    const auto& data = stamps_->of(setting).training;
    const bool begun = !record.flags.empty() && std::filesystem::exists(folder / "model.safetensors");
    if (begun && defining(record.flags) != defining(flags)) {
      fail("{} was trained with '{}', and the sweep now says '{}'; put that back, or choose another --out",
           folder.string(), fmt::join(defining(record.flags), " "), fmt::join(defining(flags), " "));
    }
    if (begun && record.data != data)
      fail("the data have changed since {} was trained; put them back, or choose another --out",
           folder.string());
    const auto failed = [&](const std::string& line) {
      return line.starts_with(folder.filename().string() + ":");
    };
    if (!record.diverged.empty() || record.has(split, measure.key()) ||
        std::ranges::any_of(summary_.failures, failed))
      return;
    auto job = std::ranges::find(jobs_, folder.string(), &Job::folder);
    if (job == jobs_.end()) {
      if (begun) flags = flags_of(as_begun(record, run));
      job = jobs_.insert(job, {folder,
                               flags,
                               data,
                               {},
                               split,
                               {},
                               run.data.test,
                               run.data.test_labels,
                               run.model.default_name,
                               stamps_->reader()});
    }
    job->measures.push_back(measure);
  }

  /// The first rank lists the jobs that `plan` wants, and the ranks take them in turn.
  void share_out(const std::function<void(const Cells&)>& plan) {
    if (summary_.stopped) return;
    jobs_.clear();
    ranks::on_leader([&] { plan(Cells(grid_, *stamps_, spec_.out)); });
    Words listed;
    for (const auto& job : jobs_) listed.push_back(job.text());
    listed = json::parse(ranks::transport().gather(json(listed).dump()).front()).get<Words>();
    std::vector<Job> own;
    for (auto i = static_cast<size_t>(ranks::rank()); i < listed.size(); i += ranks::count())
      own.push_back(Job::from(listed[i]));

    const auto device = chosen_device(spec_.device);
    const int wanted = spec_.jobs > 0    ? spec_.jobs
                       : is_host(device) ? std::max(1, cores_ / std::max(1, spec_.threads))
                                         : 1;
    const int at_once = has_workers() ? std::clamp(static_cast<int>(own.size()), 1, wanted) : 1;
    for (auto& job : own) {
      if (spec_.threads > 0) job.placement.push_back(fmt::format("--threads={}", spec_.threads));
      if (!is_host(device)) job.placement.push_back("--device=" + device.str());
      job.flags.insert(job.flags.begin(), fmt::format("--threads={}", std::max(1, cores_ / at_once)));
    }
    const auto failures = run_jobs(own, at_once, observer_);
    ranks::transport().rest_until_all_arrive();
    observer_.should_stop();
    for (const auto& report :
         ranks::transport().gather(json{summary_.stopped, Interruption::signal(), failures}.dump(
             -1, ' ', false, json::error_handler_t::replace))) {
      const auto [stopped, signal, lines] = json::parse(report).get<std::tuple<bool, int, Words>>();
      summary_.stopped = summary_.stopped || stopped;
      summary_.signal = std::max(summary_.signal, signal);
      std::ranges::copy(lines, std::back_inserter(summary_.failures));
    }
  }

  void summarise() {
    const Cells cells(grid_, *stamps_, spec_.out);
    summary_.selections = cells.selections();
    summary_.results = cells.results();
    summary_.cells = cells.listing();
    write_file(Path(spec_.out) / "results.csv", summary_.results.csv());
    write_file(Path(spec_.out) / "cells.csv", summary_.cells.csv());
  }

  const SweepSpec& spec_;
  Observer observer_;
  Grid grid_;
  int cores_ = at::get_num_threads();
  std::unique_ptr<DataStamps> stamps_;  // Only the first rank has these two.
  std::unique_ptr<RunFolder> lock_;
  std::vector<Job> jobs_;
  SweepSummary summary_;
};

}  // namespace
}  // namespace detail

SweepSummary run_sweep(const SweepSpec& spec, const Observer& observer) {
  if (spec.out.empty()) throw Error("the sweep has no out; give it a folder");
  detail::chosen_device(spec.device);
  return detail::Sweep(spec, observer).carry_out();
}

}  // namespace harmonium
