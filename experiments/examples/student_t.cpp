// A whole program for a new energy: `student-t train --objective sm --data edges --out runs/t`.
#include <harmonium/harmonium.hpp>

using namespace harmonium;

struct StudentT : Model {
  Tensor C, log_gamma;

  explicit StudentT(const Options& o) {
    const auto d = o.columns(), k = o.size("hidden", 256);
    visible("v", real(d));
    hidden("scale", positive(k));
    C = register_parameter("C", 0.1 * torch::randn({d, k}));
    log_gamma = register_parameter("log_gamma", torch::zeros({k}));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    const auto& s = h["scale"];
    return (s * (1 + 0.5 * v.matmul(C).square()) + (1 - log_gamma.exp()) * s.log()).sum(1);
  }
};

int main(int argc, char** argv) { return run_cli<StudentT>("student-t", argc, argv); }
