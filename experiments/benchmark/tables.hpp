#pragma once

#include <harmonium/harmonium.hpp>

#include "timing.hpp"

// Each function prints one Markdown table, of the rows whose names contain `filter`.
namespace harmonium::benchmark {

constexpr int64_t batch = 100;

/// Derived steps beside the same written by hand.
void print_steps(const std::string& filter);
/// The same for convolutions, operations across a row, and hidden units of other families.
void print_architectures(const std::string& filter);
/// The same for hidden units that depend on each other.
void print_coupled(const std::string& filter);
/// What the analysis of a convolutional energy takes, by the size of the picture.
void print_first_calls(const std::string& filter);
/// The flip kernel alone, by threads and instruction set, against the machine's peak.
void print_kernel(const std::string& filter);
/// Time and memory at ten times each size.
void print_scaling(const std::string& filter);

/// Not a table: a line with a name and its milliseconds for each step, inside loops of that many steps.
void print_whole_loops(int64_t hidden, int64_t rows, int64_t steps);

/// A whole training step from a model's energy: the loss, its gradient and an SGD update.
Step derived(const std::string& model_name, Options options, const std::string& objective_name,
             const Tensor& data);
Step derived(const std::shared_ptr<Model>& model, const std::string& objective_name, const Tensor& data);

/// Bits with the share of ones that MNIST has.
inline Tensor random_bits(int64_t rows, int64_t columns) {
  return (torch::rand({rows, columns}, device) < 0.13).to(torch::kFloat);
}

/// Prints its heading with its first row.
class Table {
 public:
  explicit Table(std::vector<std::string> heading) : heading_(std::move(heading)) {}
  void row(const std::vector<std::string>& cells);

 private:
  std::vector<std::string> heading_;
};

}  // namespace harmonium::benchmark
