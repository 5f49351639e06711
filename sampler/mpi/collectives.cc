// A rank's bytes are those that it puts in; in a broadcast or a scatter, those that it ends up
// with. With MPI_IN_PLACE they are the same as without, though other arguments give them.
#include "sampler/mpi/handlers.h"
#include "sampler/mpi/requests.h"

namespace stallprof::sampler::mpi {
namespace {

using recording::Direction;
using recording::Shape;

// A collective that has been forwarded with success, or else is false.
class Collective {
 public:
  // A root comes just before the communicator.
  [[gnu::always_inline]] Collective(Invocation& call, int comm_index, Shape shape)
      : call_(call),
        communicator_(call.Forward() ? &CommunicatorOf(call.At<MPI_Comm>(comm_index)) : nullptr),
        shape_(shape),
        root_(shape == Shape::kOneToAll || shape == Shape::kAllToOne ? call.At<int>(comm_index - 1)
                                                                     : MPI_UNDEFINED) {}

  explicit operator bool() const { return communicator_ != nullptr; }
  int rank() const { return communicator_->rank; }
  int peers() const { return communicator_->peers->size; }
  int local_size() const { return communicator_->local_size; }
  bool IsInPlace(int index) const { return call_.At<void*>(index) == MPI_IN_PLACE; }
  // On the root's side of an intercommunicator, the arguments for a rank's own part mean nothing.
  bool has_part() const { return root_ != MPI_ROOT && root_ != MPI_PROC_NULL; }

  // Of a count and the type after it.
  std::uint64_t BytesAt(int index) const {
    return has_part() ? BytesOf(call_.At<Count>(index), call_.At<MPI_Datatype>(index + 1)) : 0;
  }
  // Of an array of counts, with displacements and a type after it.
  std::uint64_t OwnBytesAt(int index) const {
    return BytesOf(call_.At<Counts>(index)[rank()], call_.At<MPI_Datatype>(index + 2));
  }
  std::uint64_t SumAt(int index, int count) const {
    return BytesOf(call_.At<Counts>(index).Sum(count), call_.At<MPI_Datatype>(index + 2));
  }
  // The same with an array of types.
  std::uint64_t TypedSumAt(int index, int count) const {
    std::uint64_t bytes = 0;
    for (int i = 0; i < count; ++i) {
      bytes += BytesOf(call_.At<Counts>(index)[i], call_.At<MPI_Datatype*>(index + 2)[i]);
    }
    return bytes;
  }

  void Add(std::uint64_t bytes) {
    Request request{.kind = Request::kCollective, .link = communicator_->NextCollective(shape_)};
    request.link.peer = root_ == MPI_ROOT ? world.rank : communicator_->peers->InWorld(root_);
    request.link.bytes = bytes;
    const bool receives = shape_ == Shape::kOneToAll && request.link.peer != world.rank;
    // MPI_Startall may start it among messages, where a root would pass for a peer.
    const bool names_root = call_.form() != Form::kPersistent;
    request.transfer = {names_root ? request.link.peer : recording::kNoObject,
                        communicator_->peers->group, receives ? Direction::kIn : Direction::kOut,
                        bytes};
    Submit(call_, request);
  }

 private:
  Invocation& call_;
  Communicator* communicator_;
  Shape shape_;
  int root_;
};

int OutDegree(MPI_Comm comm, int rank) {
  int topology = MPI_UNDEFINED;
  int degree = 0;
  int unused = 0;
  REAL(Topo_test)(comm, &topology);
  if (topology == MPI_CART) REAL(Cartdim_get)(comm, &degree);
  if (topology == MPI_GRAPH) REAL(Graph_neighbors_count)(comm, rank, &degree);
  if (topology == MPI_DIST_GRAPH) REAL(Dist_graph_neighbors_count)(comm, &unused, &degree, &unused);
  return topology == MPI_CART ? 2 * degree : degree;
}

}  // namespace

[[gnu::flatten]] void Barrier(Invocation& call) {
  if (Collective c{call, 0, Shape::kBarrier}) c.Add(0);
}

[[gnu::flatten]] void Broadcast(Invocation& call) {
  if (Collective c{call, 4, Shape::kOneToAll}) c.Add(c.BytesAt(1));
}

void Reduce(Invocation& call) {
  if (Collective c{call, 6, Shape::kAllToOne}) c.Add(c.BytesAt(2));
}

[[gnu::flatten]] void AllReduce(Invocation& call) {
  if (Collective c{call, 5, Shape::kAllToAll}) c.Add(c.BytesAt(2));
}

void Scan(Invocation& call) {
  if (Collective c{call, 5, Shape::kNone}) c.Add(c.BytesAt(2));
}

void ReduceScatter(Invocation& call) {
  if (Collective c{call, 5, Shape::kAllToAll}) {
    c.Add(BytesOf(call.At<Counts>(2).Sum(c.local_size()), call.At<MPI_Datatype>(3)));
  }
}

void ReduceScatterBlock(Invocation& call) {
  if (Collective c{call, 5, Shape::kAllToAll}) c.Add(c.BytesAt(2) * c.local_size());
}

void Gather(Invocation& call) {
  if (Collective c{call, 7, Shape::kAllToOne}) c.Add(c.BytesAt(c.IsInPlace(0) ? 4 : 1));
}

void GatherV(Invocation& call) {
  if (Collective c{call, 8, Shape::kAllToOne}) {
    c.Add(c.has_part() && c.IsInPlace(0) ? c.OwnBytesAt(4) : c.BytesAt(1));
  }
}

void Scatter(Invocation& call) {
  if (Collective c{call, 7, Shape::kOneToAll}) c.Add(c.BytesAt(c.IsInPlace(3) ? 1 : 4));
}

void ScatterV(Invocation& call) {
  if (Collective c{call, 8, Shape::kOneToAll}) {
    c.Add(c.has_part() && c.IsInPlace(4) ? c.OwnBytesAt(1) : c.BytesAt(5));
  }
}

void AllGather(Invocation& call) {
  if (Collective c{call, 6, Shape::kAllToAll}) c.Add(c.BytesAt(c.IsInPlace(0) ? 4 : 1));
}

void AllGatherV(Invocation& call) {
  if (Collective c{call, 7, Shape::kAllToAll})
    c.Add(c.IsInPlace(0) ? c.OwnBytesAt(4) : c.BytesAt(1));
}

void AllToAll(Invocation& call) {
  if (Collective c{call, 6, Shape::kAllToAll}) c.Add(c.BytesAt(c.IsInPlace(0) ? 4 : 1) * c.peers());
}

void AllToAllV(Invocation& call) {
  if (Collective c{call, 8, Shape::kAllToAll}) c.Add(c.SumAt(c.IsInPlace(0) ? 5 : 1, c.peers()));
}

void AllToAllW(Invocation& call) {
  if (Collective c{call, 8, Shape::kAllToAll})
    c.Add(c.TypedSumAt(c.IsInPlace(0) ? 5 : 1, c.peers()));
}

void NeighborGather(Invocation& call) {
  if (Collective c{call, 6, Shape::kNone}) c.Add(c.BytesAt(1));
}

void NeighborGatherV(Invocation& call) {
  if (Collective c{call, 7, Shape::kNone}) c.Add(c.BytesAt(1));
}

void NeighborToAll(Invocation& call) {
  if (Collective c{call, 6, Shape::kNone}) {
    c.Add(c.BytesAt(1) * OutDegree(call.At<MPI_Comm>(6), c.rank()));
  }
}

void NeighborToAllV(Invocation& call) {
  if (Collective c{call, 8, Shape::kNone}) {
    c.Add(c.SumAt(1, OutDegree(call.At<MPI_Comm>(8), c.rank())));
  }
}

void NeighborToAllW(Invocation& call) {
  if (Collective c{call, 8, Shape::kNone}) {
    c.Add(c.TypedSumAt(1, OutDegree(call.At<MPI_Comm>(8), c.rank())));
  }
}

}  // namespace stallprof::sampler::mpi
