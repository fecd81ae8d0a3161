// Trains an RBM on pictures of overlapping bars. Its hidden units come to stand for whole bars.
#include <fmt/ranges.h>

#include <harmonium/cli.hpp>

namespace {

int run(std::vector<const char*> words) {
  fmt::print("\n$ {}\n", fmt::join(words, " "));
  std::fflush(stdout);
  return harmonium::run_cli(static_cast<int>(words.size()), words.data());
}

}  // namespace

int main(int argc, char** argv) {
  const std::string folder = argc > 1 ? argv[1] : "demo";
  const auto report = folder + "/report.html";
  const bool failed =
      run({"harmonium", "explain", "--model", "rbm"}) != 0 ||
      run({"harmonium", "train", "--model", "rbm", "--objective", "pl", "--data", "bars", "--hidden", "32",
           "--epochs", "30", "--lr", "0.03", "--out", folder.c_str(), "--overwrite"}) != 0 ||
      run({"harmonium", "report", folder.c_str(), "--temperatures", "2000", "--out", report.c_str()}) != 0;
  return failed ? 1 : 0;
}
