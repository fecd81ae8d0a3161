#include "files/arrays.hpp"
#include "files/npy.hpp"
#include "files/png.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

std::string reference(const std::string& name) { return source_folder() / "tests" / "reference" / name; }
Tensor read(const std::string& file) { return load_data(file).values; }

void check_refusal(const Words& words, const std::string& cause) {
  const auto result = run(words);
  CHECK(result.status > 0);
  CHECK(result.out.empty());
  CHECK_THAT(result.err, ContainsSubstring(cause));
}

}  // namespace

TEST_CASE("loss reads bare arrays, and writes JSON and the gradient") {
  const Scratch scratch;
  const auto expected = nlohmann::json::parse(detail::read_file(reference("mpot/expected.json")));
  const auto result = run({"loss", "--model", "mpot", "--params", reference("mpot/params.npz"), "--data",
                           reference("mpot/data.npy"), "--objective", "sm", "--set", "objective.curvature=1",
                           "--gradient", scratch / "g.npz", "--json"})
                          .json();
  const auto& sm = expected["objectives"]["sm"];
  CHECK(std::abs(result["loss"].get<double>() - sm["loss"].get<double>()) < 1e-9);
  CHECK(std::abs(result["terms"]["variance"].get<double>() - expected["variance"].get<double>()) < 1e-9);
  CHECK(std::abs(read(scratch / "g.npz:C")[2][1].item<double>() - sm["gradient"]["C"][2][1].get<double>()) <
        1e-9);
}

TEST_CASE("a trained run feeds loss, encode, sample and further training") {
  const Scratch scratch;
  const auto folder = scratch / "run";
  const auto trained = run({"train", "--model", "rbm", "--objective", "rm", "--data", "bars", "--hidden", "8",
                            "--epochs", "2", "--out", folder, "--json"})
                           .json();
  const auto metrics = load_data(folder + "/metrics.csv");
  CHECK(metrics.column_names == Words{"epoch", "step", "seconds", "loss", "validation_loss"});
  CHECK(metrics.values[2][4].item<double>() < metrics.values[0][4].item<double>());
  CHECK(run({"loss", "--params", folder, "--objective", "rm", "--data", "bars:validation", "--json"})
            .json()["loss"] == trained["validation_loss"]);

  run({"encode", "--params", folder, "--data", "bars:test", "--out", scratch / "codes.npy"}).ok();
  const auto model = load_model(folder).model;
  CHECK(absolute_error(read(scratch / "codes.npy"),
                       encode(*model, to_batch(*model, load_data("bars:test")).values)) < 1e-6);
  run({"sample", "--params", folder, "--count", "9", "--steps", "5", "--out", scratch / "samples.png"}).ok();
  CHECK(detail::parse_png(detail::read_file(scratch / "samples.png")).sizes() == c10::IntArrayRef{1, 78, 78});

  run({"train", "--init", folder, "--freeze", "W", "--objective", "sml", "--data", "bars", "--epochs", "1",
       "--out", scratch / "more"})
      .ok();
  const auto more = load_model(scratch / "more").model;
  CHECK(parameter(*more, "W").equal(parameter(*model, "W")));
  CHECK(!parameter(*more, "hidden_bias").equal(parameter(*model, "hidden_bias")));
}

TEST_CASE("saved preprocessing is applied to raw data, and undone for samples") {
  const Scratch scratch;
  const auto raw = 1.7e9 + 2 * torch::randn({500, 3}, make_generator(0), torch::kDouble);
  const auto file = scratch.save("raw.npy", raw);
  const std::string flag = GENERATE("--standardise", "--whiten=pca", "--whiten=zca");
  const auto trained = run({"train", "--model", "grbm", "--hidden", "2", "--objective", "ml", "--data", file,
                            flag, "--epochs", "2", "--out", scratch / "run", "--json"})
                           .json();
  const auto loss = run({"loss", "--params", scratch / "run", "--objective", "ml", "--data", file, "--json"})
                        .json()["loss"]
                        .get<double>();
  CHECK(std::abs(loss - trained["loss"].get<double>()) < 1e-4);
  run({"sample", "--params", scratch / "run", "--count", "100", "--steps", "10", "--out",
       scratch / "samples.npy"})
      .ok();
  CHECK(z_score(read(scratch / "samples.npy"), raw.mean(0)) < 4.5);
}

TEST_CASE("samples of a grbm cover two clusters 15 standard deviations apart") {
  const Scratch scratch;
  // Only the likelihood sees the weights of distant modes. The others need centred data to keep them even.
  const auto [objective, low] =
      GENERATE(table<std::string, double>({{"ml", 0}, {"sm", -7.5}, {"cd", -7.5}, {"sml", -7.5}}));
  const bool sharp = GENERATE(false, true);
  CAPTURE(objective, sharp);
  auto points = torch::randn({1000, 1}, make_generator(0)) + low;
  points.slice(0, 500) += 15;
  run(Words{"train", "--model", "grbm", "--hidden", "2", "--objective", objective, "--data",
            scratch.save("x.npy", points), "--epochs", "150", "--lr", "0.03", "--out", scratch / "run"} +
      (sharp ? Words{"--freeze", "log_sigma"} : Words{}))
      .ok();
  run({"sample", "--params", scratch / "run", "--count", "500", "--out", scratch / "samples.npy"}).ok();
  const auto x = read(scratch / "samples.npy");
  // Tempered samples show the weights that the model has, and the short chains of cd leave those to chance.
  const int64_t least = objective == "cd" ? 5 : 50;
  for (const double centre : {low, low + 15}) CHECK(((x - centre).abs() < 4).sum().item<int64_t>() > least);
}

TEST_CASE("categorical data are codes in files") {
  const Scratch scratch;
  const auto file = scratch.save("codes.npy", torch::randint(3, {60, 4}, make_generator(0), torch::kLong));
  const Words train{"train", "--model",  "potts", "--objective", "pl",           "--data",
                    file,    "--epochs", "2",     "--out",       scratch / "run"};
  check_refusal(train + Words{"--set", "model.states=2"}, "whole codes from 0 to 1");
  run(train).ok();
  run({"sample", "--params", scratch / "run", "--steps", "3", "--out", scratch / "samples.npy"}).ok();
  const auto samples = read(scratch / "samples.npy");
  CHECK(samples.size(1) == 4);
  CHECK(samples.max().item<double>() == 2);
}

TEST_CASE("a configuration file gives flags and options, and typed flags win") {
  const Scratch scratch;
  const auto config =
      scratch.write("run.toml",
                    "data = \"ring\"\nepochs = 0\nweight_decay = 0.25\nstandardise = true\naverage = "
                    "false\nfreeze = [\"layer0.bias\"]\n"
                    "[train]\nlr = 0.5\nbatch = 7\n[sample]\ncount = 3\n"
                    "[model]\nname = \"mlp\"\nhidden = [4, 3]\n[objective]\nname = \"dsm\"\nsigma = 0.2\n");
  run({"train", "--config", config, "--lr", "0.125", "--set", "objective.sigma=0.4", "--out",
       scratch / "run"})
      .ok();
  const auto settings = nlohmann::json::parse(detail::read_file(scratch / "run/settings.json"));
  const std::map<std::string, std::string> expected{{"lr", "0.125"},
                                                    {"batch", "7"},
                                                    {"weight-decay", "0.25"},
                                                    {"model.hidden", "4,3"},
                                                    {"objective.sigma", "0.4"},
                                                    {"preprocessing", "standardise"},
                                                    {"average", "false"},
                                                    {"freeze", "layer0.bias"}};
  for (const auto& [name, value] : expected) CHECK(settings[name] == value);
  CHECK(run({"explain", "--config", config, "--json"}).json()["options"]["hidden"] == "4,3");
  check_refusal({"train", "--config", scratch.write("bad.toml", "epoch = 3\n")}, "'epoch' is not a flag");
}

TEST_CASE("explain and check work without data") {
  const auto explained = run({"explain", "--model", "mpot", "--json"}).json();
  CHECK(explained["hidden"][0]["family"] == "Gamma");
  CHECK(explained["objectives"]["sm"]["path"] == "fast");
  CHECK(
      run({"explain", "--model", "rbm", "--path", "general", "--json"}).json()["objectives"]["pl"]["path"] ==
      "general");
  CHECK(run({"check", "--model", "potts", "--json"}).json()["passed"] == true);
}

TEST_CASE("a user's model gets the same commands") {
  const Scratch scratch;
  const auto student = [](const Words& words) { return Process(words, {}, "student-t").wait(); };
  CHECK(student({"explain", "--json"}).json()["objectives"]["sm"]["path"] == "fast");
  CHECK_THAT(student({"explain"}).ok().out, ContainsSubstring("matrix products"));
  student({"train", "--objective", "sm", "--data", "ring", "--hidden", "4", "--epochs", "1", "--out",
           scratch / "run"})
      .ok();
  CHECK(student({"loss", "--params", scratch / "run", "--objective", "sm", "--data", "ring:test", "--json"})
            .json()["loss"] < 0);
  check_refusal({"explain", "--params", scratch / "run"}, "no model named 'student-t'");
}

TEST_CASE("bad input is refused with its cause and leaves no folder") {
  const Scratch scratch;
  const Words train{"train", "--model", "rbm", "--objective", "pl", "--out", scratch / "run", "--data"};
  for (const double value : {0.5, 255.0, -1.0, static_cast<double>(NAN)}) {
    auto table = torch::zeros({4, 3});
    table[2][1] = value;
    // An autoencoder is no model of the distribution, so it cannot fill holes.
    const auto result = run(train + Words{scratch.save("x.npy", table), "--objective", "ae"});
    CHECK_THAT(result.err, ContainsSubstring("row 2, column 1") &&
                               ContainsSubstring(std::isnan(value) ? "--drop-missing" : "--binarise"));
  }
  check_refusal(train + Words{"nowhere.npy"}, "no file or folder 'nowhere.npy'");
  check_refusal(train + Words{"bars", "--hidden", "2000000000"}, "GB of memory");
  check_refusal(train + Words{"bars", "--batch", "0"}, "batch size");
  check_refusal(train + Words{"bars", "--set", "objective.flip=3"}, "no option 'flip'");
  check_refusal(train + Words{"bars", "--device", "cuda"}, "--device cpu");
  CHECK(!std::filesystem::exists(scratch / "run"));
  check_refusal({"data", scratch / "x.npy", "--out", scratch / "./x.npy"}, "both read and written");
}

TEST_CASE("constant columns and large scales are named in warnings") {
  const Scratch scratch;
  auto table = 255 * torch::rand({50, 3}, make_generator(0));
  table.select(1, 1).fill_(7);
  const auto result = run({"train", "--model", "grbm", "--objective", "sm", "--data",
                           scratch.save("x.npy", table), "--epochs", "1", "--out", scratch / "run"});
  CHECK_THAT(result.ok().err,
             ContainsSubstring("column 1 is constant") && ContainsSubstring("--standardise"));
}

TEST_CASE("a column that counts the rows is warned of until it is dropped") {
  const Scratch scratch;
  const Words describe{"data", "--data", scratch.write("x.csv", "id,x,y\n1,5,2\n2,3,2\n3,8,1\n4,1,7\n")};
  CHECK_THAT(run(describe).ok().err, ContainsSubstring("counts the rows"));
  for (const auto* column : {"0", "id"})
    CHECK(run(describe + Words{"--drop-columns", column}).ok().err.empty());
}

TEST_CASE("data describes a table and converts it") {
  const Scratch scratch;
  const auto result = run({"data", scratch.write("x.csv", "a,b,c\n0,9,200\n255,9,100\n"), "--binarise",
                           "--out", scratch / "x.npy", "--json"})
                          .json();
  CHECK(result["rows"] == 2);
  CHECK(result["binary"] == true);
  CHECK(result["constant_columns"] == nlohmann::json{1});
  CHECK(read(scratch / "x.npy").equal(torch::tensor({{0, 0, 1}, {1, 0, 0}}, torch::kByte)));
}

TEST_CASE("the demo's autoencoder finds the flowers under the noise") {
  const Scratch scratch;
  const auto said = Process({scratch / "demo"}, {}, "harmonium-demo").wait().ok().out;
  for (const auto* part :
       {"struct Petals", "variance =", "gradient of sm", "struct Strokes", "by rm", "petals.hpp"})
    CHECK_THAT(said, ContainsSubstring(part));
  const auto picture = [&](const std::string& name) {
    return load_data(scratch / ("demo/report-files/" + name + ".png")).values.to(torch::kFloat);
  };
  const auto error = [&](const std::string& name) {
    return (picture(name) - picture("clean")).square().mean();
  };
  CHECK((error("reconstructed") / error("noisy")).item<double>() < 0.05);
}

}  // namespace harmonium::test
