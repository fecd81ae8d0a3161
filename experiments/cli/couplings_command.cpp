#include "applications/proteins/pairs.hpp"
#include "commands.hpp"

namespace harmonium::cli {
namespace {

/// As "i,j,score", or in plmc's layout, where a site of a focus sequence has its residue's letter too.
std::string list_pairs(const Tensor& scores, const std::optional<Sites>& sites, bool as_plmc) {
  const auto score = scores.accessor<double, 2>();
  std::vector<std::string> names;
  for (const auto& number : detail::site_numbers(sites, scores.size(0)).unbind()) {
    const char letter = sites && sites->focused ? sites->reference.at(names.size()) : '-';
    names.push_back(fmt::to_string(number.item<int64_t>()) + (as_plmc ? std::string{' ', letter} : ""));
  }
  std::string text = as_plmc ? "" : "i,j,score\n";
  for (int64_t i = 0; i < scores.size(0); ++i) {
    for (int64_t j = i + 1; j < scores.size(0); ++j)
      text += as_plmc ? fmt::format("{} {} 0 {:f}\n", names[i], names[j], score[i][j])
                      : fmt::format("{},{},{:.9g}\n", names[i], names[j], score[i][j]);
  }
  return text;
}

/// The same as "i,j,score", followed by the two columns' names.
std::string list_named_pairs(const Tensor& scores, const Words& names) {
  const auto score = scores.accessor<double, 2>();
  ResultTable table{{"i", "j", "score", "name_i", "name_j"}};
  for (int64_t i = 0; i < scores.size(0); ++i) {
    for (int64_t j = i + 1; j < scores.size(0); ++j)
      table.rows.push_back(
          {static_cast<double>(i + 1), static_cast<double>(j + 1), score[i][j], names[i], names[j]});
  }
  return table.csv();
}

}  // namespace

Outcome couplings_command(const Arguments& arguments) {
  const auto& run = arguments.run;
  require_extension("--out", run.out, {".csv", ".couplings", ".txt"});
  auto saved = open_model(run.model);
  const auto rows = run.data.source.empty() ? Dataset() : load_for(saved, run.data, arguments.seed());
  const auto scores = detail::scores_of(saved, rows, terminal_observer("moving pairs"));
  const auto count = scores.size(0), pairs = count * (count - 1) / 2;
  const auto& sites = saved.preprocessing.origin().sites;
  const auto& names = saved.preprocessing.column_names();
  const bool as_plmc = !run.out.ends_with(".csv");
  save_text(run.out, !as_plmc && !sites && std::ssize(names) == count ? list_named_pairs(scores, names)
                                                                      : list_pairs(scores, sites, as_plmc));
  if (!arguments.plmc_file.empty()) save_text(arguments.plmc_file, list_pairs(scores, sites, true));
  const auto nonzero = scores.triu(1).count_nonzero().item<int64_t>();
  Outcome outcome{
      {{"out", run.out}, {"sites", count}, {"pairs", pairs}, {"nonzero", nonzero}},
      fmt::format("wrote the scores of {} pairs{} to {}\n", pairs,
                  nonzero < pairs ? fmt::format(", of which {} are not zero,", nonzero) : "", run.out)};
  if (arguments.structure.empty()) return outcome;
  const auto top = detail::top_pairs(scores, sites);
  const auto found = detail::read_contacts(arguments.structure, sites, count)
                         .index({top.select(1, 0), top.select(1, 1)})
                         .sum()
                         .item<int64_t>();
  outcome.fields.update({{"top", top.size(0)}, {"true_contacts", found}});
  outcome.text += fmt::format("of the top {} pairs that are more than 4 sites apart, {} are within 8 Å\n",
                              top.size(0), found);
  return outcome;
}

}  // namespace harmonium::cli
