subroutine vector_add(c, a, b, n)
    implicit none
    integer, intent(in) :: n
    real, intent(out) :: c(n)
    real, intent(in) :: a(n), b(n)
    integer :: first, last

    do first = 1, n, CHUNK
        last = min(first + CHUNK - 1, n)
        c(first:last) = a(first:last) + b(first:last)
    end do
end subroutine
