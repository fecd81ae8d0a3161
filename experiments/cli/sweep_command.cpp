#include <ATen/Parallel.h>

#include "commands.hpp"
#include "interruption.hpp"
#include "process.hpp"
#include "ranks/sharing.hpp"
#include "run_folder.hpp"
#include "sweep/selection.hpp"
#include "sweep/workers.hpp"

namespace harmonium::cli {
namespace {

namespace ranks = detail::ranks;

/// The flags that decide what a cell learns.
Words defining(Words flags) {
  std::erase_if(flags, [](const std::string& flag) {
    return flag.starts_with("--threads") || flag.starts_with("--device") ||
           flag.starts_with("--checkpoint-seconds");
  });
  return flags;
}

json as_json(const detail::ResultTable& table) {
  auto rows = json::array();
  for (const auto& cells : table.rows) {
    auto& row = rows.emplace_back();
    for (size_t i = 0; i < cells.size(); ++i) {
      if (const auto* estimate = std::get_if<Estimate>(&cells[i])) {
        row[table.header[i]] = estimate->value;
        row[table.header[i] + "_standard_error"] = estimate->error;
      } else {
        row[table.header[i]] = std::holds_alternative<double>(cells[i])
                                   ? json(std::get<double>(cells[i]))
                                   : json(std::get<std::string>(cells[i]));
      }
    }
  }
  return rows;
}

class Sweep {
 public:
  explicit Sweep(const Arguments& arguments) : arguments_(arguments), grid_(arguments.sweep_file) {
    ranks::on_leader([&] {
      stamps_ = std::make_unique<DataStamps>(grid_);
      lock_ = std::make_unique<RunFolder>(arguments.out, true);
    });
  }

  Outcome carry_out() {
    const Interruption interruption;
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
    if (stopped_by_ != 0)
      return {{{"finished", false}},
              "interrupted and saved; repeat the command to continue\n",
              128 + stopped_by_};
    Outcome outcome{{}, "", failures_.empty() ? 0 : 1};
    ranks::on_leader([&] { summarise(outcome); });
    return outcome;
  }

 private:
  /// Adds a measurement to the jobs, unless it is known or its cell is lost.
  void want(const Cells& cells, const Setting& setting, uint64_t seed, const std::string& split,
            const Measure& measure) {
    const auto& record = cells.record(setting, seed);
    const auto folder = cells.folder_of(setting, seed);
    const auto flags = grid_.train_flags(setting, seed);
    const auto& data = stamps_->of(setting).training;
    const bool begun = !record.flags.empty() && std::filesystem::exists(folder / "model.safetensors");
    if (begun && !std::ranges::is_permutation(defining(record.flags), defining(flags))) {
      detail::fail("{} was trained with '{}', and {} now says '{}'; put that back, or choose another --out",
                   folder.string(), fmt::join(record.flags, " "), arguments_.sweep_file,
                   fmt::join(flags, " "));
    }
    if (begun && record.data != data)
      detail::fail("the data have changed since {} was trained; put them back, or choose another --out",
                   folder.string());
    const auto failed = [&](const std::string& line) {
      return line.starts_with(folder.filename().string() + ":");
    };
    if (!record.diverged.empty() || record.has(split, measure.key()) ||
        std::ranges::any_of(failures_, failed))
      return;
    auto job = std::ranges::find(jobs_, folder.string(), &Job::folder);
    if (job == jobs_.end())
      job = jobs_.insert(job, {folder, flags, data, {}, split, {}, grid_.test, grid_.test_labels});
    job->measures.push_back(measure);
  }

  /// The first rank lists the jobs that `plan` wants, and the ranks take them in turn.
  void share_out(const std::function<void(const Cells&)>& plan) {
    if (stopped_by_ != 0) return;
    jobs_.clear();
    ranks::on_leader([&] { plan(Cells(grid_, *stamps_, arguments_.out)); });
    Words listed;
    for (const auto& job : jobs_) listed.push_back(job.variable());
    listed = json::parse(ranks::gather(json(listed).dump()).front()).get<Words>();
    std::vector<Job> own;
    for (auto i = static_cast<size_t>(ranks::rank()); i < listed.size(); i += ranks::count())
      own.push_back(Job::from(listed[i]));

    const auto device = chosen_device(arguments_);
    const int wanted = arguments_.jobs > 0 ? arguments_.jobs
                       : device.is_cpu()   ? std::max(1, cores_ / std::max(1, arguments_.threads))
                                           : 1;
    const int at_once = std::clamp(static_cast<int>(own.size()), 1, wanted);
    for (auto& job : own) {
      if (arguments_.threads > 0) job.placement.push_back(fmt::format("--threads={}", arguments_.threads));
      if (!device.is_cpu()) job.placement.push_back("--device=" + device.str());
      job.flags.insert(job.flags.begin(), fmt::format("--threads={}", std::max(1, cores_ / at_once)));
    }
    const auto failures = run_jobs(own, arguments_.command_line, at_once);
    ranks::rest_until_all_arrive();
    for (const auto& report : ranks::gather(json{Interruption::signal(), failures}.dump())) {
      const auto [signal, lines] = json::parse(report).get<std::pair<int, Words>>();
      stopped_by_ = std::max(stopped_by_, signal);
      failures_.insert(failures_.end(), lines.begin(), lines.end());
    }
  }

  void summarise(Outcome& outcome) const {
    const Cells cells(grid_, *stamps_, arguments_.out);
    const auto results = cells.results(), listing = cells.listing();
    const auto folder = detail::Path(arguments_.out);
    detail::write_file(folder / "results.csv", results.csv());
    detail::write_file(folder / "cells.csv", listing.csv());
    const auto all = as_json(listing);
    const auto diverged =
        std::ranges::count_if(all, [](const json& cell) { return cell.at("state") == "diverged"; });
    outcome.fields = {{"finished", failures_.empty()},
                      {"results", as_json(results)},
                      {"cells", all},
                      {"failures", failures_}};
    outcome.text =
        fmt::format("{}\ncells: {}, of which {} diverged; the tables are results.csv and cells.csv in {}\n",
                    results.text(), all.size(), diverged, arguments_.out);
    if (!failures_.empty())
      outcome.text +=
          fmt::format("{} failed, and will be tried again if you repeat the command. The first was {}\n",
                      failures_.size(), failures_.front());
  }

  const Arguments& arguments_;
  Grid grid_;
  int cores_ = at::get_num_threads();
  std::unique_ptr<DataStamps> stamps_;  // Only the first rank has these two.
  std::unique_ptr<RunFolder> lock_;
  std::vector<Job> jobs_;
  Words failures_;
  int stopped_by_ = 0;  // a signal
};

}  // namespace

Outcome sweep_command(const Arguments& arguments) { return Sweep(arguments).carry_out(); }

}  // namespace harmonium::cli
