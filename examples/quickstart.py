"""The three-bit trap: every slope leads to 000, but the optimum is 111."""

import markovga as mg

space, fitness = mg.Bits(3), [3, 2, 2, 1, 2, 1, 1, 4]
crossover = mg.crossover.OnePoint(rate=0.8)
ga = mg.GA(space, fitness, crossover=crossover, mutation=mg.mutation.BitFlip(rate=0.05))
chain = mg.Chain(ga, size=8)

print("Where does the population spend its time?")
print(chain.stationary())

print("\nHow long until the optimum appears?")
print("  from a random start:", chain.hitting_time(mg.optimum()))
print("  from inside the trap:", chain.hitting_time(mg.optimum(), start={"000": 8}))

print("\nWithout mutation, how often does it converge on something worse?")
passage = mg.Chain(mg.GA(space, fitness, crossover=crossover), size=8).absorption()
print(
    f"  with probability {passage.probability(~mg.optimum()):.9f}; runs converge in {passage.mean:.4f} steps"
)

print("\nWhere does a very large population settle?")
graph = mg.fixed_point_graph(ga)
print(graph)
print("The cheapest tributary:")
for source, sink, cost in graph.tributary().edges(data="weight"):
    print(f"  point {source} drains into point {sink}, at a cost of {cost:.5f} for each member")
