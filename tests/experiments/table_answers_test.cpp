// What the model `table` answers, on tables whose truth is known.
#include <fmt/format.h>

#include <harmonium/questions.hpp>

#include "support/tables.hpp"

namespace harmonium::test {
namespace {

double mean_where(const Tensor& x, const Tensor& rows) { return x.masked_select(rows).mean().item<double>(); }

std::string or_hole(bool missing, const std::string& cell) { return missing ? "" : cell; }

/// A table with holes, and the true mean of y and slope of y on x.
struct Simulated {
  std::string text = "x,y,z\n";
  double mean = 0;
  double slope = 0;
};

/// Six kinds: much missing; missing by x; skewed noise; two groups; grades; holes in both columns.
Simulated simulated_table(uint64_t seed) {
  Dice dice(seed);
  const auto kind = seed % 6;
  const auto row = [&] {
    const bool group = dice.chance(0.4);
    const double x = dice.normal(), noise = dice.normal();
    const std::array y{0.5 * x + noise,
                       0.7 * x + 0.5 * noise,
                       0.5 * x + std::exp(0.6 * noise),
                       0.4 * x + (group ? 2 : 0) + noise,
                       std::clamp(std::round(3 + 0.8 * x + 0.8 * noise), 1.0, 5.0),
                       0.6 * x + noise};
    return std::tuple(x, y.at(kind), group, noise);
  };
  Simulated table;
  constexpr int population = 400'000;
  for (int i = 0; i < population; ++i) {
    const auto [x, y, group, noise] = row();
    table.mean += y / population;
    table.slope += x * y / population;
  }
  for (int i = 0, rows = 200 + 100 * dice.below(5); i < rows; ++i) {
    const auto [x, y, group, noise] = row();
    const std::array chance{0.7, 1 / (1 + std::exp(0.5 - x)), 0.4, group ? 0.6 : 0.2, 0.4, 0.3};
    const auto z =
        kind == 3 ? (group ? "treated" : "control") : fmt::format("{:.2f}", 0.3 * noise + dice.normal());
    const bool lacks_x = kind == 5 && dice.chance(0.3), lacks_y = dice.chance(chance.at(kind));
    table.text += fmt::format("{},{},{}\n", or_hole(lacks_x, fmt::format("{:.3f}", x)),
                              or_hole(lacks_y, fmt::format("{:.3f}", y)), z);
  }
  return table;
}

/// Rubin's rules, from each imputation's estimate and its variance: the estimate and its standard error.
Estimate pooled(const Tensor& estimates, const Tensor& variances) {
  const auto count = static_cast<double>(estimates.numel());
  return {estimates.mean().item<double>(),
          (variances.mean() + (1 + 1 / count) * estimates.var()).sqrt().item<double>()};
}

/// Of the mean of the second column, and of its slope on the first.
std::array<Estimate, 2> pooled_mean_and_slope(const std::string& file, uint64_t seed) {
  const Scratch scratch;
  train_run({.model = {.name = "table"},
             .data = {.source = file},
             .training = {.seed = seed},
             .out = scratch / "run"});
  constexpr int64_t draws = 30;
  const auto rows = imputed_rows({{.params = scratch / "run"}, {.source = file}, {.draws = draws}}).values;
  const auto y = rows.select(1, 1).view({draws, -1}), given = rows.select(1, 0).view({draws, -1});
  const auto x = given - given.mean(1, true), slopes = (x * y).sum(1, true) / x.square().sum(1, true);
  const auto residuals = y - y.mean(1, true) - slopes * x;
  return {pooled(y.mean(1), y.var(1) / y.size(1)),
          pooled(slopes.flatten(), residuals.square().sum(1) / (y.size(1) - 2) / x.square().sum(1))};
}

}  // namespace

TEST_CASE("a trend does not reverse past the last measurement") {
  Dice dice;
  const TrainedTable table("age,height,speed", 700, [&](int) {
    const double age = 16 * dice.uniform(), height = 55 + 30 * std::sqrt(age) + dice.normal(0, 4);
    return fmt::format(
        "{:.2f},{:.1f},{}", age, height,
        or_hole(age < 7, fmt::format("{:.0f}", std::max(0.0, 14 * (age - 6.5) + dice.normal(0, 8)))));
  });
  const auto filled = table.answer("impute").values, age = filled.select(1, 0), speed = filled.select(1, 2);
  CHECK(mean_where(speed, age < 3) < mean_where(speed, (age >= 7) & (age < 8)));
  CHECK(speed.min().item<double>() >= 0);
}

TEST_CASE("samples keep a sum, and a frequent zero") {
  Dice dice;
  const TrainedTable table("food,rent,bonus,total", 600, [&](int) {
    const double food = std::round(dice.normal(400, 100)), rent = std::round(dice.normal(900, 100));
    return fmt::format("{},{},{},{}", food, rent, dice.chance(0.6) ? 0 : std::round(dice.normal(3000, 500)),
                       food + rent);
  });
  const auto x = table.answer("sample", {"--count", "2000"}).values.unbind(1);
  CHECK((x[3] - x[0] - x[1]).std().item<double>() < 0.03 * x[3].std().item<double>());
  CHECK(std::abs((x[2] == 0).to(torch::kDouble).mean().item<double>() - 0.6) <
        4.5 * std::sqrt(0.24 / 600 + 0.24 / 2000));
  const auto blank = table.scratch.write("blank.csv", "food,rent,bonus,total\n400,,,1300\n");
  const auto filled = table.answer("impute", {"--data", blank}).values[0];
  CHECK(std::abs(filled[1].item<double>() - 900) <= 1);
  CHECK(std::abs(filled[2].item<double>() - 1200) < 4.5 * 1500 / std::sqrt(100));
}

TEST_CASE("an absurd value is the most novel, even in the training file") {
  Dice dice;
  const TrainedTable table("flipper,mass", 300, [&](int row) {
    const double flipper = dice.normal(200, 14);
    return fmt::format("{:.0f},{:.0f}", flipper,
                       row == 17 ? 6.3e6 : 50 * flipper - 5800 + dice.normal(0, 400));
  });
  CHECK_THAT(table.messages, ContainsSubstring("row 17, column 1 ('mass') lies far beyond"));
  CHECK(table.answer("novelty").values.argmax().item<int64_t>() == 17);
}

TEST_CASE("a cell that a category always leaves empty stays empty") {
  Dice dice;
  const TrainedTable table(
      "smokes,per_day", 200,
      [&](int row) {
        const bool smokes = dice.chance(0.3);
        return fmt::format("{},{}",
                           smokes && row % 9 == 0 ? ""
                           : smokes               ? "smoker"
                                                  : "never",
                           or_hole(!smokes || row % 9 == 1, std::to_string(2 + dice.below(28))));
      },
      GENERATE(Words{}, Words{"--bins", "6", "--hidden", "4", "--epochs", "5"}));
  CHECK_THAT(table.messages, ContainsSubstring("empty where smokes is never"));
  for (const auto& [command, more] :
       {std::pair("sample", Words{}), {"impute", {}}, {"impute", {"--draws", "3"}}}) {
    const auto rows = table.answer(command, more).values;
    CHECK(rows.select(1, 1).isnan().equal(rows.select(1, 0) == 0));
  }
  const auto before = load_data(table.file, {.text = true}).values.select(1, 1).isnan();
  CHECK(!(table.answer("impute").values.select(1, 0) == 0).masked_select(~before).any().item<bool>());
}

TEST_CASE("a table with holes has the likelihood of a Gaussian's margins, in its own units") {
  Dice dice;
  double expected = 0;
  const TrainedTable table(
      "a,b", 2000,
      [&](int row) {
        const double a = dice.normal(0, 50), b = dice.normal(7, 0.1);
        const auto log_density = [](double z, double deviation) {
          return -0.5 * z * z - std::log(2.50662827 * deviation);
        };
        expected += (log_density(a / 50, 50) + (row % 2 == 0 ? log_density((b - 7) / 0.1, 0.1) : 0)) / 2000;
        return fmt::format("{:.3f},{}", a, or_hole(row % 2 == 1, fmt::format("{:.5f}", b)));
      },
      {"--hidden", "2"});
  const auto result = table.ask("loglik", {"--json"}).json();
  CHECK(result["exact"] == true);
  // Twice the gain over the truth is about χ² with a degree for each of the 11 parameters.
  CHECK(std::abs(result["raw_log_likelihood"].get<double>() - expected) <
        (11 + 4.5 * std::sqrt(22)) / 2 / 2000);
}

TEST_CASE("multiple imputations carry the doubt about the model") {
  const Scratch scratch;
  const auto file = scratch.write("table.csv", simulated_table(0).text);
  const auto rows = load_data(file).values, known = rows.index({~rows.select(1, 1).isnan()});
  // x and z tell little, so the error is nearly that of the cells which are there.
  const auto least = std::sqrt(0.9 / static_cast<double>(known.size(0)));
  const double error = pooled_mean_and_slope(file, 0)[0].error;
  CHECK(std::abs(std::log(error / least)) < 0.1 + 2 * std::sqrt(0.5 / 29));
}

// ./run imputations
TEST_CASE("pooled intervals cover the truth of many simulated tables", "[.imputations]") {
  const auto first = setting("FIRST_TABLE", 0), count = setting("TABLES", 204);
  std::array<double, 2> covered{};
  for (auto seed = first; seed < first + count; ++seed) {
    const Scratch scratch;
    const auto table = simulated_table(seed);
    const auto [mean, slope] = pooled_mean_and_slope(scratch.write("table.csv", table.text), seed);
    const std::array misses{(mean.value - table.mean) / mean.error,
                            (slope.value - table.slope) / slope.error};
    fmt::print("{:>4}  kind {}: the mean is off by {:+.2f} standard errors, and the slope by {:+.2f}\n", seed,
               seed % 6, misses[0], misses[1]);
    for (size_t i = 0; i < 2; ++i)
      covered.at(i) += std::abs(misses.at(i)) < 1.96 ? 1 / static_cast<double>(count) : 0;
  }
  fmt::print("95% intervals cover the mean in {:.1f}%, and the slope in {:.1f}%\n", 100 * covered[0],
             100 * covered[1]);
  for (const double share : covered) CHECK((share >= 0.9 && share <= 0.98));
}

}  // namespace harmonium::test
