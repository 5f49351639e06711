// Delivers the synthetic batches of many nodes to a store, as their agents would.
//
// Each node has 64 busy cores in one job of 10 nodes. A job runs one of 20 programs, each with
// 3,000 call paths of 20 frames, of which a node sees about 300 in a minute. The CPU seconds that
// were put in are printed.
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <iostream>
#include <map>
#include <random>
#include <thread>

#include "fleet/store/delivery.h"

namespace stallprof::bench {
namespace {

constexpr int kPrograms = 20;
constexpr int kPaths = 3000;
constexpr int kFunctions = 500;
constexpr int kDepth = 20;
constexpr int kDraws = 800;
constexpr std::int64_t kDrawUs = std::int64_t{64} * 60 * 1'000'000 / kDraws;
constexpr int kSenders = 4;

struct Program {
  explicit Program(int number) : name(fmt::format("app{}", number)) {
    std::mt19937 random(number);
    for (int i = 0; i < kFunctions; ++i)
      functions.push_back(fmt::format("solver{}::step{}", number, i));
    for (std::vector<fleet::Frame>& path : paths) {
      for (int depth = 1; depth <= kDepth; ++depth) {
        path.push_back(
            {functions[random() % (1 + kFunctions * depth * depth / (kDepth * kDepth + 1))], name});
      }
    }
  }

  std::string name;
  std::vector<std::string> functions;
  std::array<std::vector<fleet::Frame>, kPaths> paths;
};

void AddMinute(int node, std::int64_t time, const Program& program, std::mt19937& random,
               fleet::BatchBuilder& batch) {
  const int job = node / 10;
  const fleet::Account account{std::to_string(1000 + job), fmt::format("user{}", job % 40),
                               program.name, 64, 10};
  std::map<int, int> draws;  // Zipf's law.
  for (int i = 0; i < kDraws; ++i)
    ++draws[static_cast<int>(std::pow(kPaths, std::generate_canonical<double, 30>(random))) - 1];
  for (int second = 0; const auto& [path, count] : draws) {
    batch.AddSample(time + second++ % 60, account, 1, program.paths[path], count * kDrawUs);
  }
}

int Simulate(const std::string& place, int nodes, int minutes, int minutes_in_batch) {
  std::vector<std::unique_ptr<Program>> programs;
  programs.reserve(kPrograms);
  for (int i = 0; i < kPrograms; ++i) programs.push_back(std::make_unique<Program>(i));
  const std::int64_t start = (fleet::UnixSeconds() / fleet::kMinute - minutes) * fleet::kMinute;
  const auto check = [](const absl::Status& status) {
    if (status.ok()) return;
    std::cerr << status.message() << '\n';
    std::_Exit(1);
  };
  const auto open = [&] {
    absl::StatusOr<std::unique_ptr<fleet::Store>> store = fleet::StoreAt(place, {});
    check(store.status());
    return *std::move(store);
  };
  check(fleet::Delivery(*open()).Prepare());
  std::vector<std::jthread> senders;
  const int sender_count = fleet::IsUrl(place) ? kSenders : 1;
  senders.reserve(sender_count);
  for (int sender = 0; sender < sender_count; ++sender) {
    senders.emplace_back([&, sender] {
      const std::unique_ptr<fleet::Store> store = open();
      std::map<int, fleet::Delivery> agents;
      std::mt19937 random(sender);
      for (int first = 0; first < minutes; first += minutes_in_batch) {
        for (int node = sender; node < nodes; node += sender_count) {
          fleet::BatchBuilder batch(fmt::format("node{:05}", node));
          for (int minute = first; minute < std::min(first + minutes_in_batch, minutes); ++minute) {
            AddMinute(node, start + minute * fleet::kMinute, *programs[node / 10 % kPrograms],
                      random, batch);
          }
          check(agents.try_emplace(node, *store)
                    .first->second.Deliver(batch.Build(), fleet::UnixSeconds()));
        }
      }
    });
  }
  senders.clear();
  std::cout << std::int64_t{64} * 60 * nodes * minutes << '\n';
  return 0;
}

}  // namespace
}  // namespace stallprof::bench

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape)
  std::array<int, 3> numbers{};
  for (int i = 0; i < 3; ++i) {
    if (count == 5 && absl::SimpleAtoi(arguments[2 + i], &numbers[i]) && numbers[i] > 0) continue;
    std::cerr << "usage: simulate_nodes STORE NODES MINUTES MINUTES_IN_A_BATCH\n";
    return 2;
  }
  return stallprof::bench::Simulate(arguments[1], numbers[0], numbers[1], numbers[2]);
}
