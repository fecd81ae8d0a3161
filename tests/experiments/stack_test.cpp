#include <harmonium/files.hpp>
#include <harmonium/runs.hpp>

#include "files/bytes.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

constexpr auto stack_settings = R"(
objective = "ae"
epochs = 40
batch = 20
lr = 0.02
[layer1]
model = "rbm"
hidden = 12
objective = "sml"
epochs = 3
[layer2]
objective = "pl"
epochs = 3
[layer2.model]
name = "linear-rbm"
hidden = 3
)";

/// Grey rows near a plane.
std::string grey_rows(const Scratch& scratch) {
  auto generator = make_generator(0);
  return scratch.save("grey.npy",
                      (torch::randn({400, 2}, generator).mm(2 * torch::randn({2, 16}, generator))).sigmoid());
}

}  // namespace

TEST_CASE("a stack trains from one file, and encodes, decodes and reports like any model") {
  const Scratch scratch;
  const auto data = grey_rows(scratch), out = scratch / "stack";
  run({"train", "--config", scratch.write("stack.toml", stack_settings), "--data", data, "--out", out}).ok();
  CHECK(run({"explain", "--params", out + "/layer-1", "--json"}).json()["model"] == "harmonium/rbm");
  CHECK(run({"explain", "--params", out, "--json"}).json()["layers"].size() == 2);

  const auto saved = load_model(out);
  CHECK(!parameter(*saved.model, "layer1.W").equal(parameter(*saved.model, "decoder1.W")));
  run({"encode", "--params", out, "--data", data, "--out", scratch / "codes.npy"}).ok();
  run({"decode", "--params", out, "--data", scratch / "codes.npy", "--out", scratch / "decoded.npy"}).ok();
  const auto error =
      run({"reconstruct", "--params", out, "--data", data, "--out", scratch / "whole.npy", "--json"})
          .json()["squared_error"]
          .get<double>();
  const auto rows = load_data(data).values, rebuilt = load_data(scratch / "decoded.npy").values;
  CHECK(absolute_error(rebuilt, load_data(scratch / "whole.npy").values) < 1e-6);
  CHECK(std::abs((rows - rebuilt).square().sum(1).mean().item<double>() - error) < 1e-5);
  CHECK(error < 0.1 * rows.var(0).sum().item<double>());

  run({"report", out, "--out", scratch / "report.html"}).ok();
  CHECK_THAT(detail::read_file(scratch / "report.html"), ContainsSubstring("Reconstructions") &&
                                                             ContainsSubstring("<math") &&
                                                             !ContainsSubstring("no energy"));
  CHECK_THAT(run({"loglik", "--params", out, "--data", data}).err,
             ContainsSubstring("a stack has no energy"));
  CHECK_THAT(run({"decode", "--params", out, "--data", data, "--out", scratch / "x.npy"}).err,
             ContainsSubstring("give what encode wrote"));
}

TEST_CASE("a stack that is stopped in any stage resumes to the same bits") {
  const Scratch scratch;
  RunSpec spec{.objective = "dae",
               .data = {grey_rows(scratch)},
               .training = {.epochs = 2},
               .out = scratch / "whole",
               .layers = {{{"model", "rbm"}, {"hidden", 8}, {"objective", "sml"}, {"epochs", 2}},
                          {{"model", "rbm"}, {"hidden", 4}, {"objective", "rm"}, {"epochs", 2}}}};
  train_run(spec);
  spec.out = scratch / "pieces";
  spec.resume = true;
  int calls = 0, attempts = 1;
  while (!train_run(spec, {.should_stop = [&] { return ++calls % 5 == 0; }}).finished) ++attempts;
  CHECK(attempts > 3);
  CHECK(detail::read_file(scratch / "pieces/model.safetensors") ==
        detail::read_file(scratch / "whole/model.safetensors"));
  spec.layers[0].set("epochs", 3);
  CHECK_THROWS_WITH(train_run(spec), ContainsSubstring("epochs was"));
}

TEST_CASE("a slip in a stack's last layer is found before its first is trained") {
  const Scratch scratch;
  const Words words{"train",
                    "--config",
                    scratch.write("stack.toml", stack_settings),
                    "--data",
                    grey_rows(scratch),
                    "--out",
                    scratch / "stack",
                    "--set"};
  CHECK_THAT(run(words + Words{"layer2.objective=sm"}).err,
             ContainsSubstring("layer 2: objective 'sm' does not suit"));
  CHECK_THAT(run(words + Words{"layer2.standardise=true"}).err, ContainsSubstring("not a layer's setting"));
  CHECK_THAT(run(words + Words{"layer4.model=rbm"}).err, ContainsSubstring("layer 3: it has no objective"));
  CHECK(!std::filesystem::exists(scratch / "stack"));
}

}  // namespace harmonium::test
