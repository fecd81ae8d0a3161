// The manual's fragments of code, each in the surroundings that its page describes.
#include "files/bytes.hpp"
#include "support/files.hpp"
#include "support/models.hpp"
#include "util/text.hpp"

namespace harmonium::test {
namespace {

struct ManualSpikeAndSlab : Model {
  Tensor W, b;
  explicit ManualSpikeAndSlab(int64_t k) {
    visible("v", real(4));
#include "spike_and_slab_units.inc"
    W = register_parameter("W", 0.01 * torch::randn({4, k}));
    b = register_parameter("b", torch::zeros({k}));
  }
  Tensor energy(const Tensor& v, const Hidden& hidden) override {
#include "spike_and_slab_energy.inc"
  }
#include "training_defaults.inc"
};

struct ManualMixedRow : Model {
  ManualMixedRow() {
#include "mixed_units.inc"
  }
  Tensor energy(const Tensor& v, const Hidden& /*h*/) override { return columns_of(v, "region").sum(1); }
};

struct ManualSlip : Model {
  Tensor W;
  ManualSlip(int64_t d, int64_t k) {
    visible("v", binary(d));
    hidden("h", binary(k));
#include "slip.inc"
  }
  Tensor energy(const Tensor& v, const Hidden& h) override { return -(v.matmul(W) * h["h"]).sum(1); }
};

std::string manual_page(const std::string& name) { return detail::read_file(source_folder() / name); }

}  // namespace

TEST_CASE("the manual's fragments do what their pages say") {
  ManualSpikeAndSlab coupled(500);
  CHECK_THAT(manual_page("docs/guides/coupling.md"),
             ContainsSubstring("exactly: " + explain(coupled).order + "\n"));
  CHECK(coupled.training_defaults({.rows = 100, .columns = 4}).objective == "dsm");

  ManualMixedRow mixed;
  CHECK(mixed.energy(torch::arange(8).unsqueeze(0), {}).item<int64_t>() == 3 + 4 + 5 + 6);

  ManualSlip model(64, 16);
  const auto objective = make_objective("pl", model);
  const auto first_batch = torch::rand({8, 64}).round();
  const auto check_as_the_manual_does = [&] {
#include "self_check.inc"
  };
  CHECK_THROWS_WITH(check_as_the_manual_does(),
                    ContainsSubstring("unregistered tensor of shape [64, 16] in place of its parameter 'W'"));
}

TEST_CASE("the manual's excerpts stand in the sources") {
  const auto [page, source] = GENERATE(std::pair("README.md", "experiments/examples/demo/petals.hpp"),
                                       std::pair("docs/development.md", "lib/ir/ops/functions.cpp"));
  const auto text = manual_page(page), code = manual_page(source);
  const auto start = text.find('\n', text.find("```cpp"));
  REQUIRE(start != std::string::npos);
  const auto excerpt = text.substr(start, text.find("```", start) - start);
  for (const auto line : detail::split(excerpt, '\n')) CHECK_THAT(code, ContainsSubstring(std::string(line)));
}

}  // namespace harmonium::test
