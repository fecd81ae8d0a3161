#include <harmonium/runs.hpp>
#include <numbers>

#include "files/bytes.hpp"
#include "support/files.hpp"
#include "support/models.hpp"
#include "util/autograd.hpp"

// Each table is held against numbers that are worked out here, from the models that the experiment saved.
namespace harmonium::test {
namespace {

/// An experiment's quick form, run twice. The second time must train nothing, and give the same tables.
class QuickStudy {
 public:
  QuickStudy(const std::string& program, const Words& flags) {
    const auto words = Words{"--quick", "--out", scratch_ / "out"} + flags;
    Process(words, {}, program).wait().ok();
    const auto first = detail::read_file(*this / "report.html");
    CHECK_THAT(Process(words, {}, program).wait().ok().err, !ContainsSubstring("[1 of"));
    CHECK((detail::read_file(*this / "report.html") == first));
  }

  std::string operator/(const std::string& name) const { return scratch_ / ("out/" + name); }

  /// The table's first column names its rows.
  double value(const std::string& table, const std::string& row, const std::string& column) const {
    const auto data = load_data(*this / ("report-files/" + table + ".csv"),
                                {.labels = "0", .separator = ",", .header = "yes"});
    const auto place = [](const Words& names, const std::string& name) {
      REQUIRE(std::ranges::count(names, name) == 1);
      return std::ranges::find(names, name) - names.begin();
    };
    return data.values.index({data.labels == place(data.label_names, row), place(data.column_names, column)})
        .item<double>();
  }

  /// A cell's model in float64, with its data after its preprocessing.
  std::pair<std::shared_ptr<Model>, Splits> cell(const std::string& folder,
                                                 const std::string& stripes) const {
    const auto saved = open_model({.params = *this / folder, .dtype = "float64"});
    const auto source = [&](int rows) {
      return *this / fmt::format("{}-stripes-{}.npz:pictures", stripes, rows);
    };
    return {saved.model,
            preprocessed(saved.preprocessing,
                         read_splits({.source = source(300), .validation = "0.2", .test = source(100)}))};
  }

 private:
  Scratch scratch_;
};

Tensor softplus_sum(const Tensor& x) { return x.exp().log1p().sum(1); }

/// Hyvärinen's ½‖∇F‖² − ΔF, with a backward pass for each dimension.
double direct_sm_loss(const Tensor& data, const std::function<Tensor(const Tensor&)>& energy) {
  const auto v = data.to(torch::kDouble).clone().requires_grad_();
  const auto slope = detail::derivative(energy(v), v, true);
  auto loss = 0.5 * slope.square().sum(1);
  for (int64_t i = 0; i < v.size(1); ++i)
    loss = loss - detail::derivative(slope.select(1, i), v, false).select(1, i);
  return loss.mean().item<double>();
}

}  // namespace

TEST_CASE("the quick form of Marlin's experiments trains, and tabulates its models' likelihoods") {
  const QuickStudy study("harmonium-marlin", {"--only", "nine-bits,20news,mnist-tuned,mnist-rm-tuned,time"});
  for (const std::string method : {"cd", "sml", "rm", "pl"}) {
    CAPTURE(method);
    const auto folder = "20news-" + method + "/cells/weight-decay=1e-4,seed=0";
    CHECK(read_settings(study / folder).at("objective") == method);
    const auto [model, data] = study.cell(folder, "binary");
    const auto W = parameter(*model, "W"), a = parameter(*model, "visible_bias"),
               b = parameter(*model, "hidden_bias");
    const auto v = data.test.values.to(torch::kDouble), h = all_states(model->hidden_layer());
    const auto log_z = (h.mv(b) + softplus_sum(h.mm(W.t()) + a)).logsumexp(0);
    const auto nats = ((v.mv(a) + softplus_sum(v.mm(W) + b)).mean() - log_z).item<double>();
    CHECK(std::abs(study.value("20news", method, "log-likelihood by AIS (nats)") - nats) < 1e-4);
    CHECK(std::abs(study.value("20news", method, "by reverse AIS") - nats) < 0.1);
    const auto losses = read_curves(study / folder).at("loss");
    // The reconstruction error, which the others record, need not fall in four steps.
    CHECK((method == "rm" || method == "pl" ? losses.back() < losses.front()
                                            : losses.back() != losses.front()));
  }
}

TEST_CASE("a folder of Marlin's experiments keeps the search of optimisers that it holds") {
  const Scratch scratch;
  const auto rows =
      scratch.save("rows.npy", (torch::rand({100, 36}, make_generator(0)) < 0.4).to(torch::kByte));
  scratch.write(
      "20news-cd-optimiser.toml",
      fmt::format("model = 'rbm'\nhidden = 4\nobjective = 'cd'\ndata = '{0}'\nvalidation = '{0}'\n"
                  "optimiser = 'sgd'\nepochs = 1\n[grid]\nlr = [0.25]\nmomentum = [0.5]\naverage = [true]\n",
                  rows));
  Process({"--quick", "--only", "20news", "--out", scratch / ""}, {}, "harmonium-marlin").wait().ok();
  const auto rate_of = [&](const std::string& method) {
    return std::stod(
        read_settings(scratch / ("20news-" + method + "/cells/weight-decay=1e-4,seed=0")).at("lr"));
  };
  CHECK(rate_of("cd") == 0.25);
  CHECK(rate_of("sml") == 0.1);
}

TEST_CASE("the quick form of Swersky's experiments trains, and tabulates its models' losses") {
  const QuickStudy study("harmonium-swersky", {});
  const std::map<std::string, Words> tables{
      {"estimators", {"CD", "PCD", "FPCD", "SM", "SMD", "AE"}},
      {"controls", {"untrained", "SM-without-variance", "SM-without-curvature", "SM-with-free-norms"}}};
  for (const auto& [table, methods] : tables) {
    for (const auto& method : methods) {
      CAPTURE(method);
      const auto [model, data] = study.cell(method + "/cells/seed=0", "colour");
      const auto p = [&](const char* name) { return parameter(*model, name); };
      const double loss = direct_sm_loss(data.validation.values, [&](const Tensor& v) {
        return (0.5 * v.mm(p("C")).square()).log1p().mv(p("log_gamma").exp()) + 0.5 * v.square().sum(1) -
               v.mv(p("visible_bias")) - softplus_sum(v.mm(p("W")) + p("hidden_bias"));
      });
      CHECK(std::abs(study.value(table, method, "sm loss") - loss) < 1e-4);
      CHECK(study.value(table, method, "accuracy (%)") >
            50 + 4.5 * 5);  // Guessing has a standard error of 5.
      CHECK(study.value(table, method, "denoising MSE at 0.5") < 0.25);  // that of the noise
    }
  }
  CHECK(study.value("estimators", "SM", "sm loss") < study.value("controls", "untrained", "sm loss"));
  CHECK(study.value("estimators", "AE", "ae loss") < study.value("controls", "untrained", "ae loss"));
}

TEST_CASE("the quick form of the open questions trains, and tabulates its models' likelihoods and losses") {
  const QuickStudy study("harmonium-open-questions", {});
  for (const std::string objective : {"sm", "sml"}) {
    CAPTURE(objective);
    const auto [model, data] = study.cell("grbm/cells/lr=1e-2,objective=" + objective + ",seed=0", "colour");
    const auto W = parameter(*model, "W"), a = parameter(*model, "visible_bias"),
               b = parameter(*model, "hidden_bias");
    const auto sigma = parameter(*model, "log_sigma").exp();
    const auto energy = [&](const Tensor& v) {
      return 0.5 * ((v - a) / sigma).square().sum(1) - softplus_sum((v / sigma).mm(W) + b);
    };
    // Given h, the visible units are Gaussian.
    const auto h = all_states(model->hidden_layer()), shift = h.mm(W.t());
    const auto log_z = (h.mv(b) + shift.mv(a / sigma) + 0.5 * shift.square().sum(1)).logsumexp(0) +
                       (sigma * std::sqrt(2 * std::numbers::pi)).log().sum();
    const auto nats = (-energy(data.test.values.to(torch::kDouble)).mean() - log_z).item<double>();
    CHECK(std::abs(study.value("grbm", objective, "log-likelihood by AIS (nats)") - nats) < 1e-4);
    CHECK(std::abs(study.value("grbm", objective, "sm loss") - direct_sm_loss(data.test.values, energy)) <
          1e-3);
  }
  const auto losses = read_curves(study / "grbm/cells/lr=1e-2,objective=sm,seed=0").at("loss");
  CHECK(losses.back() < losses.front());
  for (const auto* row : {"pl at 0.2", "rm at 0.2", "mpf at 0.2", "gsm at 0.2"}) {
    // A mean of 100 squares has a standard error of about 15%.
    CHECK(std::abs(std::log(study.value("efficiency", row, "variance of the fits") /
                            study.value("efficiency", row, "predicted variance"))) < 0.6);
  }
}

}  // namespace harmonium::test
