// Rank 0 sends 16 MiB to rank 1, which checks every word.
#include <mpi.h>
#include <stdio.h>

enum { WORDS = 4 << 20 };
static unsigned message[WORDS];

int main(int argc, char **argv)
{
	int rank, wrong = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (rank == 0) {
		for (unsigned i = 0; i < WORDS; i++)
			message[i] = ~i;
		MPI_Send(message, WORDS, MPI_UNSIGNED, 1, 0, MPI_COMM_WORLD);
	} else {
		MPI_Recv(message, WORDS, MPI_UNSIGNED, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		for (unsigned i = 0; i < WORDS; i++)
			wrong += message[i] != ~i;
		printf("%zu bytes arrived, %d words wrong\n", sizeof(message), wrong);
	}
	MPI_Finalize();
	return wrong > 0;
}
