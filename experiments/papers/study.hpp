#pragma once

#include <harmonium/harmonium.hpp>

#include "commands.hpp"
#include "report/page.hpp"
#include "run_folder.hpp"
#include "splits.hpp"

// What the papers' experiments share. Each is a list of parts, which run sweeps and add to one report.
namespace harmonium::papers {

using cli::json;
using cli::Words;
using detail::Chart;
using detail::Path;
using detail::ResultTable;

/// What `harmonium sweep --json` prints, with the sweep's folder.
struct Sweep {
  Path folder;
  json outcome;

  /// The first line of the results that has all of these entries.
  json result(const json& entries) const;
  /// The folders of the trained cells behind a line of the results, by seed.
  std::vector<Path> runs(const json& result) const;
};

inline Estimate test_value(const json& result) {
  const auto number = [&](const char* key) {
    return result.at(key).is_number() ? result.at(key).get<double>() : NAN;
  };
  return {number("test"), number("test_standard_error")};
}

Estimate mean_over_seeds(const std::vector<double>& values);

inline std::vector<double> curve(const Path& run, const std::string& column) {
  return cli::curve_of(cli::read_metrics(run), column);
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
  bool quick() const { return quick_; }
  Path folder() const { return out_; }

  /// A sweep file's [sweep] table, with this many seeds unless --seeds says otherwise.
  std::string sweep_table(int64_t seeds) const;
  /// Writes NAME.toml and runs it, or what is left of it, in the folder NAME or else `folder`.
  Sweep sweep(const std::string& name, const std::string& toml, const std::string& folder = "");
  /// The lines of a sweep file that give a named set. Under --quick they give generated pictures with labels.
  std::string data_keys(const std::string& set) const;
  /// The raw splits that those lines lead to.
  cli::Splits load(const std::string& set, uint64_t seed = 0) const;
  /// `compute`, or its result from an earlier time.
  static json remembered(const Path& file, const std::function<json()>& compute);

  detail::Page page;

 private:
  explicit Study(const std::string& title) : page(title) {}
  std::map<std::string, std::string> sources(const std::string& set) const;

  std::string out_;
  bool quick_ = false;
  int64_t seeds_ = 0;
  int64_t search_seeds_ = 0;
  Words placement_;
  Words command_line_;
};

}  // namespace harmonium::papers
