// MPI-IO. A blocking read counts what it got; other calls count what they asked for.
#include <algorithm>

#include "sampler/mpi/handlers.h"

namespace stallprof::sampler::mpi {
namespace {

using recording::Direction;

// The count is at `index`, and the type follows.
void AddAsked(Invocation& call, Direction direction, int index) {
  if (!call.Forward()) return;
  const auto [count, type] = call.From<Count, MPI_Datatype>(index);
  call.Add({.direction = direction, .bytes = BytesOf(count, type)});
}

}  // namespace

void Read(Invocation& call) {
  MPI_Status spare{};
  const MPI_Status* status = call.KeepStatus(&spare);
  if (!call.Forward()) return;
  const auto [count, type] = call.From<Count, MPI_Datatype>(-3);
  // A read of nothing may leave the status as it was.
  call.Add(
      {.direction = Direction::kIn, .bytes = std::min(BytesOf(count, type), BytesOf(*status))});
}

void Write(Invocation& call) { AddAsked(call, Direction::kOut, -3); }
void StartRead(Invocation& call) { AddAsked(call, Direction::kIn, -3); }
void BeginRead(Invocation& call) { AddAsked(call, Direction::kIn, -2); }
void BeginWrite(Invocation& call) { AddAsked(call, Direction::kOut, -2); }

}  // namespace stallprof::sampler::mpi
