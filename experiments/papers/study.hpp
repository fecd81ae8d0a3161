#pragma once

#include <fmt/ranges.h>

#include <harmonium/files.hpp>
#include <harmonium/harmonium.hpp>
#include <harmonium/sweeps.hpp>
#include <nlohmann/json.hpp>

// What the papers' experiments share. Each is a list of parts, which run sweeps and add to one report.
namespace harmonium::papers {

using nlohmann::json;
using Path = std::filesystem::path;
using Words = std::vector<std::string>;

struct Sweep {
  Path folder;
  std::vector<Selection> selections;

  /// What this measure selected, in the row that has these values.
  const Selection& best(const std::string& measure = "loss",
                        const std::map<std::string, std::string>& row = {}) const;
};

/// JSON writes NaN as null.
inline double number(const json& value) { return value.is_number() ? value.get<double>() : NAN; }

Estimate mean_over_runs(const std::vector<Path>& runs, const std::function<double(const Path&)>& measure);

/// The mean over the runs of `measure`, which gives one value for each `x`.
Chart::Series mean_line(Chart::Series line, const std::vector<Path>& runs,
                        const std::function<json(const Path&)>& measure);

uint64_t seed_of(const Path& run);
Estimate seconds_an_epoch(const std::vector<Path>& runs);

inline std::vector<double> curve(const Path& run, const std::string& column) {
  return read_curves(run)[column];
}

class Study {
 public:
  using Parts = std::vector<std::pair<std::string, std::function<void(Study&)>>>;

  /// An experiment's `main`.
  static int run(int argc, const char* const* argv, const std::string& title, const Parts& parts);

  /// The protocol's value, or a token one under --quick.
  template <typename T>
  T choose(const T& full, const std::type_identity_t<T>& token) const {
    return quick_ ? token : full;
  }
  /// The same, with a third value for --trim.
  template <typename T>
  T choose(const T& full, const std::type_identity_t<T>& trimmed,
           const std::type_identity_t<T>& token) const {
    return choose(trim_ ? trimmed : full, token);
  }
  Path folder() const { return out_; }

  /// A sweep file's [sweep] table for a data set, with this many seeds in full and under --trim, unless
  /// --seeds is given. --trim searches with the first seed; where it has nothing to search, all seeds start
  /// together.
  std::string sweep_table(const std::string& set, int64_t seeds, int64_t trimmed_seeds,
                          bool trim_searches = true) const;
  /// Writes NAME.toml and runs it, or what is left of it, in the folder NAME. Cells that are `timed` run one
  /// at a time.
  Sweep sweep(const std::string& name, const std::string& toml, bool timed = false);
  /// The same for a NAME.toml that is there already.
  Sweep resume(const std::string& name, bool timed = false);
  /// The lines of a sweep file that give a named set. Under --quick they give generated pictures with labels.
  std::string data_keys(const std::string& set) const;
  /// The raw splits that those lines lead to.
  Splits load(const std::string& set, uint64_t seed = 0) const;
  /// `compute`, or its result from an earlier time. The path must tell apart all settings that it depends on.
  static json remembered(const Path& file, const std::function<json()>& compute);

  Page page;

 private:
  explicit Study(const std::string& title) : page(title) {}
  DataSpec sources(const std::string& set) const;

  std::string out_;
  bool quick_ = false;
  bool trim_ = false;
  int64_t seeds_ = 0;
  int jobs_ = 0;
  std::string device_ = "cpu";
};

}  // namespace harmonium::papers
