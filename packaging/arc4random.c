/* arc4random.c - for the wheel, the one function of glibc 2.36 that LLVM and the C++ library refer to. With this hidden
 * definition linked in, the wheel also loads on the long-lived systems that have glibc 2.34 or 2.35. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

uint32_t arc4random(void);

uint32_t arc4random(void) {
    uint32_t number;
    if (getentropy(&number, sizeof number) != 0) abort(); /* as glibc's does */
    return number;
}
