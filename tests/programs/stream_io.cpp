// I/O and a wait through the C++ library.
#include <chrono>
#include <fstream>
#include <future>
#include <string>

[[gnu::noinline]] void Save() {
  std::ofstream out("stream.dat");
  for (int i = 0; i < 10000; ++i) out << "123456789\n";
}

[[gnu::noinline]] void Load() {
  std::ifstream in("stream.dat");
  for (std::string line; std::getline(in, line);) continue;
}

[[gnu::noinline]] void Expect() {
  std::promise<void> never;
  never.get_future().wait_for(std::chrono::milliseconds(50));
}

int main() {
  Save();
  Load();
  Expect();
}
