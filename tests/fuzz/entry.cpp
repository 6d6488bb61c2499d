// libFuzzer's way into the target that ALLOT_FUZZ_TARGET names.
#include "tests/fuzz/target.hpp"

#include <cstdint>
#include <filesystem>
#include <fstream>

// Puts the seeds in the corpus, if the last argument is one.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const std::filesystem::path corpus = (*argv)[*argc - 1];
  if (!std::filesystem::is_directory(corpus)) return 0;
  int number = 0;
  for (const std::string& seed : allot::fuzz::ALLOT_FUZZ_TARGET().seeds)
    std::ofstream(corpus / ("seed-" + std::to_string(++number)), std::ios::binary) << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto run = allot::fuzz::ALLOT_FUZZ_TARGET().run;
  run({reinterpret_cast<const char*>(data), size});
  return 0;
}
