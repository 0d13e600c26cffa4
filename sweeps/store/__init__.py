"""What is kept between sweeps, so that nothing is decoded or scored twice."""
