#include <harmonium/formulas.hpp>
#include <harmonium/report.hpp>

#include "files/bytes.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {

TEST_CASE("the Gaussian RBM and mPoT are printed as they are derived by hand") {
  const auto grbm = formulas_as_text(*small_model("grbm"));
  for (const auto* line :
       {"F = ½ Σ[i] (v[i] − visible_bias[i])²/σ[i]² − Σ[j] softplus(Σ[i] W[i,j] v[i]/σ[i] + hidden_bias[j])",
        "ĥ[j] = sigmoid(Σ[i] W[i,j] v[i]/σ[i] + hidden_bias[j])",
        "v̂[i] = σ[i] Σ[j] W[i,j] h[j] + visible_bias[i]",
        "variance = Σ[j] ĥ[j] (1 − ĥ[j]) Σ[i] W[i,j]²/σ[i]²", "curvature = Σ[i] 1/σ[i]²"})
    CHECK_THAT(grbm, ContainsSubstring(fmt::format("  {}\n", line)));
  const auto mpot = formulas_as_text(*small_model("mpot"));
  for (const auto* line : {"ĥ<covariance>[j] = γ[j]/(1 + ½ u1[j]²)", "u1[j] = Σ[i] C[i,j] v[i]",
                           "v̂[i] = (Λ^−1 η)[i]", "Λ[i,k] = Σ[j] C[k,j] C[i,j] h<covariance>[j] + δ[i,k]",
                           "curvature = 5 + Σ[j] ĥ<covariance>[j] Σ[i] C[i,j]²"})
    CHECK_THAT(mpot, ContainsSubstring(fmt::format("  {}\n", line)));
}

TEST_CASE("what has no closed form is said to have none") {
  CHECK_THAT(formulas_as_text(*small_model("rbm")),
             ContainsSubstring("Does not apply: the visible units are discrete"));
  const auto deep = small_model("dbm", {{"hidden", "14,14"}});
  CHECK_THAT(formulas_as_text(*deep),
             ContainsSubstring("No closed form: the hidden units can only be sampled"));
  const auto noisy = std::make_shared<Custom>(
      std::vector{real(2)}, std::vector<Units>(), Custom::Shapes{{"W", {2}}},
      [](Custom& m, auto& v, auto&) { return (v.square() + m["W"] * v * torch::rand_like(v)).sum(1); });
  CHECK_THROWS_WITH(formulas_as_python({"noisy", {}, noisy}), ContainsSubstring("no closed form"));
}

TEST_CASE("a name stays a name in LaTeX and in the page") {
  const std::string name = "\\input{x}_$%<b>σ字";
  Custom model({binary(3)}, {binary(2)}, {{name, {3, 2}}},
               [&](Custom& m, auto& v, auto& h) { return -(v.mm(m[name]) * h["h"]).sum(1); });
  const auto latex = formulas_as_latex(model);
  CHECK_THAT(latex,
             ContainsSubstring(
                 R"(\textbackslash{}input\{x\}\_\$\%\textless{}b\textgreater{}\ensuremath{\sigma}[U+5B57])"));
  CHECK_THAT(latex, !ContainsSubstring("\\input"));

  const Scratch scratch;
  Page page("title");
  page.section("formulas", "");
  page.formulas("mine", "mine", model);
  page.write(scratch / "page.html");
  CHECK_THAT(detail::read_file(scratch / "page.html"),
             ContainsSubstring("<math") && ContainsSubstring("&#60;b&#62;") && !ContainsSubstring("<b>") &&
                 !ContainsSubstring("<script"));
}

}  // namespace harmonium::test
