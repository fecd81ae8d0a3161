#include "commands.hpp"
#include "runs/pairs/pairs.hpp"

namespace harmonium::cli {
namespace {

std::string list_pairs(const Tensor& scores,
                       const std::function<std::string(int64_t, int64_t, double)>& line) {
  const auto score = scores.accessor<double, 2>();
  std::string text;
  for (int64_t i = 0; i < scores.size(0); ++i) {
    for (int64_t j = i + 1; j < scores.size(0); ++j) text += line(i, j, score[i][j]);
  }
  return text;
}

/// With a focus, sites have its residues' letters. plmc's numbers count the focus sequence's gaps too.
std::string in_plmc_layout(const Tensor& scores, const std::optional<Sites>& sites) {
  const auto site = [&](int64_t i) {
    if (!sites || !sites->focused) return fmt::format("{} -", i + 1);
    return fmt::format("{} {}", sites->numbers.at(i) + sites->columns.at(i) - i, sites->reference.at(i));
  };
  return list_pairs(scores, [&](int64_t i, int64_t j, double score) {
    return fmt::format("{} {} 0 {:f}\n", site(i), site(j), score);
  });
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
  save_text(run.out, run.out.ends_with(".csv")
                         ? "i,j,score\n" + list_pairs(scores,
                                                      [](int64_t i, int64_t j, double score) {
                                                        return fmt::format("{},{},{:.9g}\n", i + 1, j + 1,
                                                                           score);
                                                      })
                         : in_plmc_layout(scores, sites));
  if (!arguments.plmc_file.empty()) save_text(arguments.plmc_file, in_plmc_layout(scores, sites));
  const auto nonzero = scores.triu(1).count_nonzero().item<int64_t>();
  Outcome outcome{
      {{"out", run.out}, {"sites", count}, {"pairs", pairs}, {"nonzero", nonzero}},
      fmt::format("wrote the scores of {} pairs{} to {}\n", pairs,
                  nonzero < pairs ? fmt::format(", of which {} are not zero,", nonzero) : "", run.out)};
  if (arguments.structure.empty()) return outcome;
  const auto top = detail::top_pairs(scores, 2 * count);
  const auto found = detail::read_contacts(arguments.structure, count)
                         .index({top.select(1, 0), top.select(1, 1)})
                         .sum()
                         .item<int64_t>();
  outcome.fields.update({{"top", top.size(0)}, {"true_contacts", found}});
  outcome.text += fmt::format("of the top {} pairs that are more than 4 sites apart, {} are within 8 Å\n",
                              top.size(0), found);
  return outcome;
}

}  // namespace harmonium::cli
