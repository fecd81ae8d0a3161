#include "applications/tables/conditional_query.hpp"
#include "data/coded_columns.hpp"
#include "data/load.hpp"
#include "data/raw_table.hpp"
#include "harmonium/files.hpp"
#include "harmonium/mixture_form.hpp"
#include "rows/chunks.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"

namespace harmonium {
namespace detail {
namespace {

/// Fills the holes of a file that has been read.
struct Imputer {
  static Question with_doubt(Question asked) {
    asked.conditioning.first_member = asked.seed * asked.conditioning.draws;
    return asked;
  }

  explicit Imputer(const Question& asked)
      : question(with_doubt(asked)),
        query(question),
        source(load_with_spelling(asked.data.source, query.reading())) {
    query.take(source.data);
    const auto& steps = query.saved.preprocessing;
    const auto draws = asked.conditioning.draws;
    require_memory(48 * static_cast<double>(1 + draws) * static_cast<double>(query.table.values.numel()),
                   fmt::format("{} imputations", draws), "lower --draws");
    if (binarises(steps)) warn("the model binarises its data, so the holes are filled with 0 and 1");
    if (draws > 1 && dynamic_cast<MixtureEnsemble*>(query.saved.model.get()) == nullptr)
      warn(
          "these draws take the model's parameters for certain, so pooled intervals will be too short; those "
          "of --model table, without --bins, carry that doubt");
    std::vector<Tensor> parts;
    exact_rows = query.answer(draws, [&](const Conditioned& answer, const Tensor& given) {
      parts.push_back(draws == 0 ? query.raw_means(answer, given).unsqueeze(0)
                                 : query.raw_draws(answer, given));
    });
    filled = query.with_given_cells(torch::cat(parts, 1).to(torch::kDouble));
  }

  Question question;
  ConditionalQuery query;
  SpelledData source;
  Dataset filled;  ///< The versions, one below the other.
  int64_t exact_rows = 0;
};

/// The text for each hole of one version. A category is spelled as the file spells it elsewhere, if it does,
/// and a number has the decimals that all others in its column have.
Spelling::Changes changes_for(const ConditionalQuery& query, const Spelling& spelling, const Tensor& places,
                              const Dataset& filled, int64_t version) {
  const auto values = filled.values.view({-1, places.size(0), places.size(1)})[version];
  const auto given = query.table.values.accessor<double, 2>(), place = places.accessor<double, 2>(),
             value = values.accessor<double, 2>();
  Spelling::Changes changes;
  for (int64_t column = 0; column < places.size(1); ++column) {
    std::map<double, size_t> examples;
    std::set<int> decimals;
    const bool category = query.is_category(column) &&
                          (type_of(filled, column).format.empty() || !words_of(filled, column).empty());
    for (int64_t row = 0; row < places.size(0); ++row) {
      if (std::isnan(given[row][column]) || std::isnan(place[row][column])) continue;
      const auto at = static_cast<size_t>(place[row][column]);
      if (category && !binarises(query.saved.preprocessing) && !std::isnan(value[row][column]))
        examples.emplace(value[row][column], at);
      if (!category && decimals.size() < 2) decimals.insert(spelling.decimals_in(at));
    }
    // Without a fitted step, the column's few decimals may be chance.
    const int common = decimals.size() == 1 && Columns::of(query.saved.preprocessing) && *decimals.begin() > 0
                           ? *decimals.begin()
                           : -1;
    for (int64_t row = 0; row < places.size(0); ++row) {
      const double x = value[row][column];
      if (!std::isnan(given[row][column]) || std::isnan(place[row][column]) || std::isnan(x)) continue;
      const auto cell = cell_of(filled, column, x);
      changes[static_cast<size_t>(place[row][column])] = examples.contains(x) ? spelling.cell(examples.at(x))
                                                         : std::holds_alternative<double>(cell)
                                                             ? spelling.spell(x, common)
                                                             : spelling.spell(std::get<std::string>(cell));
    }
  }
  return changes;
}

void rewrite_text(const Imputer& imputer, const Spelling& spelling, const Tensor& places,
                  const std::filesystem::path& out) {
  const auto& query = imputer.query;
  const auto& unmixed = query.mixing.unmixed;
  const auto draws = query.question.conditioning.draws;
  std::set<size_t> slow_lines;
  for (const auto row : unmixed)
    slow_lines.insert(spelling.row_of(static_cast<size_t>(places[row].nan_to_num(0).max().item<double>())));
  std::vector<Spelling::Changes> changes;
  while (std::ssize(changes) < std::max<int64_t>(1, draws))
    changes.push_back(changes_for(query, spelling, places, imputer.filled, std::ssize(changes)));
  std::vector<std::string> added;
  if (draws > 0) added.emplace_back("draw");
  if (!unmixed.empty()) added.emplace_back("mixed");
  const auto cells_of = [&](size_t version, size_t row) {
    std::vector<std::string> cells;
    if (draws > 0) cells.push_back(std::to_string(version + 1));
    if (!unmixed.empty()) cells.emplace_back(slow_lines.contains(row) ? "0" : "1");
    return cells;
  };
  save_text(out,
            added.empty() ? spelling.rewritten(changes.front()) : spelling.stacked(changes, added, cells_of));
}

}  // namespace
}  // namespace detail

Dataset imputed_rows(const Question& question) {
  const detail::Imputer imputer(question);
  if (const auto slow = imputer.query.mixing.unmixed.size(); slow > 0)
    warn(
        fmt::format("the chains of {} rows did not mix within the budget, so their answers are rough", slow));
  return imputer.filled;
}

Imputation impute(const Question& question, const std::filesystem::path& out) {
  using namespace detail;
  const Imputer imputer(question);
  const auto& query = imputer.query;
  auto rows = imputer.filled;
  auto holes = query.table.values.isnan() & ~rows.values.slice(0, 0, query.table.rows()).isnan();
  if (imputer.source.spelling && out.extension() != ".npy") {
    const auto places = raw_table(query.saved.preprocessing, imputer.source.places).values;
    holes &= ~places.isnan();
    rewrite_text(imputer, *imputer.source.spelling, places, out);
  } else {
    if (const auto& unmixed = query.mixing.unmixed; !unmixed.empty() && out.extension() != ".npy") {
      const auto mixed = torch::ones({query.table.rows(), 1}, rows.values.options())
                             .index_fill_(0, torch::tensor(unmixed), 0);
      rows.values = torch::cat({rows.values, mixed.repeat({rows.rows() / query.table.rows(), 1})}, 1);
      rows.column_names.emplace_back("mixed");
    }
    save_rows(out, rows);
  }
  return {query.table.rows(), holes.sum().item<int64_t>(), imputer.exact_rows, query.mixing};
}

}  // namespace harmonium
