! A parallel loop that is entered three times, and a lock that one thread holds for a while.
program regions
  use omp_lib
  use iso_c_binding
  implicit none
  interface
    integer(c_int) function usleep(microseconds) bind(c)
      import :: c_int
      integer(c_int), value :: microseconds
    end function
  end interface
  integer :: round, i, total, status
  integer(omp_lock_kind) :: lock
  double precision :: before, waited

  call omp_set_num_threads(2)
  total = 0
  do round = 1, 3
    !$omp parallel do reduction(+:total) ! loop
    do i = 1, 100
      total = total + i
    end do
  end do

  call omp_init_lock(lock)
  waited = 0
  !$omp parallel private(before, status) reduction(+:waited) ! locks
  !$omp barrier
  before = omp_get_wtime()
  call omp_set_lock(lock)
  waited = omp_get_wtime() - before
  status = usleep(100000)
  call omp_unset_lock(lock)
  !$omp end parallel
  print *, 'total', total
  print *, 'lock', waited
end program
