// The frame of a page, and the blocks that pages are made of.

import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";

interface BlockProps {
  title: string;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

/** `above` is a line over the title that says where the page belongs. */
export function Page(props: BlockProps & { above?: ComponentChildren }) {
  const { title, above, actions, children } = props;
  useEffect(() => {
    document.title = `${title} · Warren`;
  }, [title]);
  return (
    <>
      <header class="page-header">
        <div>
          {above && <p class="above">{above}</p>}
          <h1 class="name">{title}</h1>
        </div>
        <div class="actions">{actions}</div>
      </header>
      {children}
    </>
  );
}

export function Card({ title, actions, children }: BlockProps) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <div class="actions">{actions}</div>
      </header>
      {children}
    </section>
  );
}

/** Blocks side by side, as far as the window allows. */
export function Columns({ children }: { children: ComponentChildren }) {
  return <div class="columns">{children}</div>;
}

type Entries = Record<string, ComponentChildren>;

function terms(entries: Entries) {
  return Object.entries(entries).map(([term, value]) => (
    <div key={term}>
      <dt>{term}</dt>
      <dd>{value}</dd>
    </div>
  ));
}

/** A row of headline figures. */
export function Figures({ of }: { of: Entries }) {
  return <dl class="figures">{terms(of)}</dl>;
}

export function Facts({ of }: { of: Entries }) {
  return <dl class="facts">{terms(of)}</dl>;
}
