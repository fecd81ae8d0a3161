#include "harmonium/cli.hpp"

int main(int argc, char** argv) { return harmonium::run_cli(argc, argv); }
