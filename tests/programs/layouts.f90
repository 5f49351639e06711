! Goes along the rows of an array that Fortran stores by columns.
module store
  real(8) :: table(64, 1024)
end module store

program layouts
  use store
  real(8) :: total
  integer :: i, j
  total = 0
  call random_number(table(1, 1))
  do i = 1, 64
    do j = 1, 1024
      total = total + table(i, j)
    end do
  end do
  print *, total < 1
end program layouts
