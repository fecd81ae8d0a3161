#include "support/tables.hpp"

#include "files/bytes.hpp"

namespace harmonium::test {

TrainedTable::TrainedTable(const std::string& header, int rows, const std::function<std::string(int)>& line,
                           const Words& flags) {
  auto text = header + "\n";
  for (int row = 0; row < rows; ++row) text += line(row) + "\n";
  file = scratch.write("table.csv", text);
  messages = run(Words{"train", "--model", "table", "--data", file, "--out", folder} + flags).ok().err;
}

Finished TrainedTable::ask(const std::string& command, const Words& more) const {
  return run(Words{command, "--params", folder, "--data", file} + more);
}

std::string TrainedTable::written(const std::string& command, const Words& more) const {
  ask(command, Words{"--out", scratch / "answer.csv"} + more).ok();
  return detail::read_file(scratch / "answer.csv");
}

Dataset TrainedTable::answer(const std::string& command, const Words& more) const {
  written(command, more);
  return load_data(scratch / "answer.csv", {.text = true});
}

}  // namespace harmonium::test
