#include "files/bytes.hpp"
#include "support/files.hpp"
#include "support/models.hpp"
#include "util/text.hpp"

namespace harmonium::test {

TEST_CASE("the commands of the guide to a new objective lower their losses") {
  const Scratch scratch;
  const auto text = detail::read_file(source_folder() / "docs/guides/new-objective.md");
  int trainings = 0;
  for (const auto line : detail::split(text, '\n')) {
    if (!line.starts_with("build/rectified ")) continue;
    CAPTURE(line);
    Words words;
    for (const auto word : detail::split(line.substr(line.find(' ') + 1), ' ')) {
      words.push_back(word.starts_with("runs/") ? scratch / std::string(word) : std::string(word));
    }
    Process(words, {}, "rectified").wait().ok();
    if (words.front() != "train") continue;
    const auto losses = load_data(words.back() + "/metrics.csv").values.select(1, -1);
    CHECK(losses[-1].item<double>() < 0.7 * losses[0].item<double>());
    ++trainings;
  }
  CHECK(trainings == 2);
}

TEST_CASE("the page on autoencoders shows what its program prints, and ends with a classifier") {
  const auto printed = Process({}, {}, "counting").wait().ok().out;
  const auto end = printed.find("accuracy ");
  CHECK_THAT(detail::read_file(source_folder() / "docs/guides/autoencoders.md"),
             ContainsSubstring(printed.substr(0, end)));
  CHECK(std::stod(printed.substr(end + 9)) > 0.8);  // No linear classifier is above 0.75.
}

}  // namespace harmonium::test
