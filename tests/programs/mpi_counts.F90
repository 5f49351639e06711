! The first cases of mpi_counts.c, by the binding that -DBINDING chooses: 77, 90 or 2008.
#if BINDING == 2008
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif
module cases
#if BINDING == 2008
  use mpi_f08
#elif BINDING == 90
  use mpi
#endif
  implicit none
#if BINDING == 77
  include 'mpif.h'
#endif
  integer :: rank, ranks, next, previous, error
  double precision, asynchronous :: out(4096) = 0, in(4096) = 0
contains
  subroutine ring()
    HANDLE(MPI_Request) :: request
    integer :: i
    do i = 1, 5
      call MPI_Irecv(in, 4096, MPI_DOUBLE_PRECISION, previous, 7, MPI_COMM_WORLD, request, error)
      call MPI_Send(out, 100, MPI_DOUBLE_PRECISION, next, 7, MPI_COMM_WORLD, error)
      call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    end do
  end subroutine

  subroutine derived_type()
    HANDLE(MPI_Datatype) :: vector
    HANDLE(MPI_Request) :: request
    call MPI_Type_vector(3, 2, 5, MPI_DOUBLE_PRECISION, vector, error)
    call MPI_Type_commit(vector, error)
    call MPI_Isend(out, 4, vector, next, 0, MPI_COMM_WORLD, request, error)
    call MPI_Type_free(vector, error)
    call MPI_Recv(in, 100, MPI_DOUBLE_PRECISION, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, &
                  error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  end subroutine

  subroutine open_chain()
    call MPI_Sendrecv(out, 3, MPI_INTEGER, merge(MPI_PROC_NULL, next, next == 0), 0, in, 50, &
                      MPI_INTEGER, merge(MPI_PROC_NULL, previous, rank == 0), 0, MPI_COMM_WORLD, &
                      MPI_STATUS_IGNORE, error)
    call MPI_Send(out, 9, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_WORLD, error)
  end subroutine

  subroutine wildcards()
    integer :: i
    if (rank /= 0) call MPI_Send(out, rank, MPI_INTEGER, 0, rank, MPI_COMM_WORLD, error)
    do i = 1, merge(ranks - 1, 0, rank == 0)
      call MPI_Recv(in, 99, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &
                    MPI_STATUS_IGNORE, error)
    end do
    call MPI_Barrier(MPI_COMM_WORLD, error)
  end subroutine

  subroutine split()
    HANDLE(MPI_Comm) :: half
    HANDLE(MPI_Request) :: requests(2)
    integer :: place
    double precision :: sums(2)
    call MPI_Comm_split(MPI_COMM_WORLD, mod(rank, 2), -rank, half, error)
    call MPI_Comm_rank(half, place, error)
    call MPI_Irecv(in, 50, MPI_BYTE, MPI_ANY_SOURCE, 0, half, requests(1), error)
    call MPI_Isend(out, 11, MPI_BYTE, mod(place + 1, ranks / 2), 0, half, requests(2), error)
    call MPI_Allreduce(out, sums, 2, MPI_DOUBLE_PRECISION, MPI_SUM, half, error)
    call MPI_Comm_free(half, error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  end subroutine

  subroutine in_place()
    call MPI_Allreduce(MPI_IN_PLACE, in, 5, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD, error)
    call MPI_Allgather(MPI_IN_PLACE, 77, MPI_DATATYPE_NULL, in, 3, MPI_INTEGER, MPI_COMM_WORLD, error)
  end subroutine
end module

program counts
  use cases
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  next = mod(rank + 1, ranks)
  previous = mod(rank + ranks - 1, ranks)
  call ring()
  call derived_type()
  call open_chain()
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call wildcards()
  call split()
  call in_place()
  call MPI_Finalize(error)
end program
