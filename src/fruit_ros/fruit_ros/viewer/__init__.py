"""A live 3D view in the browser, for people without RViz."""
